import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { PolicyReport } from '../../clients/sdk/admin-types.ts';
import { ApiError } from '../../clients/sdk/index.ts';
import { modNameOf, type Policy } from '../../policy/document.ts';
import { ModhostError } from '../../policy/errors.ts';
import { needsIn } from '../../policy/grant-sets.ts';
import { describeNeed, type Grants, isGranted, PLACEHOLDERS } from '../../policy/grants.ts';
import { isSame } from '../../policy/shapes.ts';
import { repeatable } from './flags.ts';
import { notesOf } from './policy.ts';
import { badUsage, type Context, onServer, type Report } from './remote.ts';
import { describeGrants } from './versions.ts';

type Flags = Grants & { revoke?: boolean };

const LISTS = ['http', 'fs', 'process', 'env', 'mcp'] as const;
const SWITCHES = ['model', 'drive'] as const;
const TRIES = 20;
const MOST_PAUSE_MS = 100;

function askedIn(flags: Flags): Grants {
  for (const kind of LISTS) {
    const placeholder = PLACEHOLDERS[kind];
    if (!flags.revoke && flags[kind]?.some((target) => target === placeholder))
      throw badUsage(`Put the real name in the place of ${placeholder}.`);
  }
  return Object.fromEntries(
    [...LISTS, ...SWITCHES].flatMap((kind) => (flags[kind] ? [[kind, flags[kind]]] : [])),
  );
}

function changed(held: Grants, asked: Grants, isRevoking: boolean): Grants {
  const grants: Record<string, unknown> = {};
  for (const kind of LISTS) {
    const isIn = (others: Grants, target: string): boolean =>
      needsIn(others).some((need) => isSame([need], needsIn({ [kind]: [target] })));
    const targets = isRevoking
      ? (held[kind] ?? []).filter((target) => !isIn(asked, target))
      : [...(held[kind] ?? []), ...new Set(asked[kind]?.filter((target) => !isIn(held, target)))];
    if (targets.length > 0) grants[kind] = targets;
  }
  for (const kind of SWITCHES) if (asked[kind] ? !isRevoking : held[kind]) grants[kind] = true;
  return grants;
}

/** An admin who takes a grant away must not be told that it went when it did not. */
function requireRevocable(mod: string, held: Grants, asked: Grants, left: Grants): void {
  for (const need of needsIn(asked)) {
    const problem = isGranted(left, need)
      ? `would still have ${describeNeed(need)} through a wider grant`
      : !isGranted(held, need) && `has no grant ${describeNeed(need)}`;
    if (problem)
      throw new ModhostError('CONFLICT', `${mod} ${problem}. It has: ${describeGrants(held) || 'none'}.`);
  }
}

async function changeOnce({ api, flags }: Context<Flags>, mod: string): Promise<Report> {
  const asked = askedIn(flags);
  const isAsking = Object.keys(asked).length > 0;
  const isRevoking = flags.revoke === true;
  const { body: policy, headers } = await api.exchange<Policy>('GET', '/v1/policy');
  const entries = new Map(Object.entries(policy.mods ?? {}));
  const id = entries.has(mod) ? mod : (entries.keys().find((key) => modNameOf(key) === mod) ?? mod);
  const held = entries.get(id)?.grants ?? {};
  const grants = isRevoking && !isAsking ? {} : changed(held, asked, isRevoking);
  if (isRevoking) requireRevocable(mod, held, asked, grants);

  entries.set(id, { ...entries.get(id), grants });
  const saved = isSame(grants, changed(held, {}, false))
    ? undefined
    : await api.request<PolicyReport>('PUT', '/v1/policy', {
        body: { ...policy, mods: Object.fromEntries(entries) },
        headers: { 'if-match': headers.get('etag') ?? '""' },
      });
  return {
    json: { mod, grants, ...saved },
    lines: [`${mod} has ${describeGrants(grants) || 'no grants'}.`, ...(saved ? notesOf(saved) : [])],
  };
}

/** If another admin writes in between, the change is made again on what they wrote. */
async function change(context: Context<Flags>, mod: string): Promise<Report> {
  for (let tries = 1; ; tries++) {
    try {
      return await changeOnce(context, mod);
    } catch (error) {
      if (!(error instanceof ApiError) || error.code !== 'STALE' || tries === TRIES) throw error;
      await sleep(Math.random() * MOST_PAUSE_MS);
    }
  }
}

export const grant = (command: Command): Command =>
  command
    .description('show what a mod may reach, add to it, or take from it')
    .argument('<mod>')
    .option('--http <host>', 'such as api.example.com or *.example.com; repeatable', repeatable)
    .option('--fs <access>', "read or write, on the client's files; repeatable", repeatable)
    .option('--process <program>', 'repeatable', repeatable)
    .option('--env <name>', "a variable of the client's; repeatable", repeatable)
    .option('--mcp <server>', 'repeatable', repeatable)
    .option('--model', 'call a model')
    .option('--drive', 'call tools, submit prompts and spawn agents')
    .option('--revoke', 'take these away; alone, take all away')
    .action(onServer(change));
