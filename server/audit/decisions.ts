// What is put on record when an event ends: names and outcomes, and no message, since one may quote a payload.
import { isDenial } from '../../policy/failures.ts';
import { jsonHiding } from '../../policy/secrets.ts';
import { asData, type Data } from '../../policy/shapes.ts';
import type { TraceRow } from '../../sandbox/worker/protocol.ts';
import type { Dispatch, Ending } from '../sessions/dispatch.ts';
import { ruleOf } from '../sessions/raising.ts';
import type { Session } from '../sessions/session.ts';
import type { Tenant } from '../tenants/tenant.ts';
import type { Audit } from './audit.ts';
import { countHook } from './usage.ts';

type Part = Pick<TraceRow, 'mod' | 'tier' | 'outcome' | 'ms' | 'changed' | 'would' | 'hasDenied'>;

const NAME_CHARS = 256;
const MOST_FIELDS = 32;
const FAILED = new Set(['skipped', 'expired', 'kept', 'caught', 'refused']);

/** For a name that a client or a mod chose. */
export const clipped = (value: unknown, { hideSecrets }: Tenant): string | undefined =>
  typeof value === 'string' ? hideSecrets(value).slice(0, NAME_CHARS) : undefined;

function verbOf(row: Part, hasFailed: boolean, isLast: boolean, { hasReachedCore }: Dispatch): string {
  if (row.outcome === 'shadow') return 'shadow';
  if (FAILED.has(row.outcome) && hasFailed) return 'failed';
  if (row.outcome === 'skipped' || row.outcome === 'overruled') return row.outcome;
  if (row.hasDenied) return 'denied';
  if (row.changed.length === 0) return 'passed';
  return isLast && !hasReachedCore ? 'answered' : 'rewrote';
}

function payloadOf(dispatch: Dispatch, ending: Ending, tenant: Tenant): string | undefined {
  if (!tenant.policy.recordPayloads?.includes(dispatch.event)) return undefined;
  // What got past the mods is the input as the redactors left it.
  const payload = { input: dispatch.coreInput ?? dispatch.raising.input, result: asData(ending).result };
  const json = jsonHiding(payload, tenant.hideSecrets);
  return tenant.allowance.takeLog('audit', json.length)
    ? json
    : JSON.stringify({ omitted: 'logCharsPerMinute' });
}

export function recordDecision(
  audit: Audit,
  session: Session,
  dispatch: Dispatch,
  ending: Ending,
  ms: number,
): void {
  const { tenant, terms } = session;
  const { event, lineup, raising } = dispatch;
  const { trace, failures } = ending;
  tenant.usage.countEvent(dispatch.outcome as string);
  // A mod that was lost with its worker has a failure and no row.
  const unheard = failures
    .filter(({ mod }) => !trace.some((row) => row.mod === mod))
    .map(({ mod, outcome }): Part => ({
      mod,
      outcome,
      tier: lineup.get(mod)?.tier ?? 'user',
      ms: 0,
      changed: [],
    }));
  const mods = [...trace, ...unheard].flatMap((row, at): (Data & { mod: string; did: string })[] => {
    const { mod, tier, outcome, would } = row;
    // A worker's word does not put a stranger in the log.
    const known = lineup.get(mod);
    if (!known) return [];
    const did = verbOf(
      row,
      failures.some((failure) => failure.mod === mod),
      at === trace.length - 1,
      dispatch,
    );
    const counts = tenant.usage.of(mod);
    countHook(counts, row.ms);
    if (row.hasDenied || outcome === 'refused') counts.denied++;
    if (did === 'failed' || would === 'fail') counts.failures++;
    const changed = row.changed.slice(0, MOST_FIELDS).map((field) => clipped(field, tenant));
    return [
      { mod, version: known.version, digest: known.digest, tier, outcome, did, changed, ms: row.ms, would },
    ];
  });

  const payload = payloadOf(dispatch, ending, tenant);
  // A drawing or a keystroke that a mod changed is no decision, and there are many.
  const isRoutine = event.startsWith('ui.') || event === 'prompt.edit' || event === 'prompt.autocomplete';
  const isNotable =
    ruleOf(event).refusal !== undefined ||
    failures.length > 0 ||
    isDenial(event, asData(ending).result) ||
    (!isRoutine &&
      mods.some(({ did, would = 'pass' }) => (did === 'shadow' ? would !== 'pass' : did !== 'passed')));
  if (!isNotable && payload === undefined) return;
  audit.add(tenant.id, {
    kind: 'decision',
    event,
    outcome: dispatch.outcome as string,
    user: terms.user,
    session: terms.id,
    tool: clipped(raising.input.tool ?? raising.input.tool_name, tenant),
    toolUseId: clipped(raising.input.tool_use_id, tenant),
    agentId: clipped(raising.input.agentId, tenant),
    dispatch: dispatch.id,
    hasRun: dispatch.hasReachedCore,
    policyRevision: dispatch.policyRevision,
    ms,
    mods,
    failures: failures.map(({ mod, kind, outcome }) => ({ mod, kind, outcome })),
    payload,
  });
}
