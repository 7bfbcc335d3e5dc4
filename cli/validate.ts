import { basename, dirname, join, resolve } from 'node:path';
import { ALL_EVENTS, ALL_METHODS } from '../policy/catalog.ts';
import { ModhostError } from '../policy/errors.ts';
import type { GrantKind } from '../policy/methods.ts';
import {
  type Compilation,
  type CompiledMod,
  describeFinding,
  type Finding,
  type HooksModule,
} from '../sandbox/bundle.ts';
import { readModFolder } from '../sandbox/loader/folder.ts';
import { compileInChild } from '../sandbox/loader/in-child.ts';
import { MANIFEST_PATH } from '../sandbox/loader/whole-mod.ts';
import { counted, printable } from './terminal.ts';
import { labelledUses } from './uses.ts';

export interface ValidateFlags {
  strict?: boolean;
  json?: boolean;
}

interface GrantNeed {
  grant: GrantKind;
  calls: string[];
  /** The server's own stand-in needs no grant. */
  isOnlyForClient: boolean;
}

interface Review {
  grants: GrantNeed[];
  guardsWithoutCatch: HooksModule['hooks'];
  newerNames: string[];
}

function reviewOf({ uses, hooks }: HooksModule): Review {
  const byGrant = Map.groupBy(uses.calls, (call) => ALL_METHODS.get(call)?.grant);
  return {
    grants: [...byGrant].flatMap(([grant, calls]) =>
      grant ? { grant, calls, isOnlyForClient: grant === 'fs' || grant === 'env' } : [],
    ),
    guardsWithoutCatch: hooks.filter(
      ({ pattern, hasCatch }) => !hasCatch && ALL_EVENTS.get(pattern)?.refusal !== undefined,
    ),
    newerNames: [
      ...new Set([
        ...uses.events.filter((event) => ALL_EVENTS.get(event)?.isNewer),
        ...uses.calls.filter((call) => ALL_METHODS.get(call)?.isNewer),
      ]),
    ],
  };
}

const listed = (label: string, names: string[]): string[] =>
  names.length > 0 ? [`${label}: ${names.join(', ')}`] : [];

function moduleNotes(module: HooksModule): string[] {
  const { grants, guardsWithoutCatch, newerNames } = reviewOf(module);
  return [
    ...Object.entries(labelledUses(module.uses)).flatMap(([label, names]) => listed(label, names)),
    ...listed('skips to tiers, as only a managed mod may', module.nextTo),
    ...listed('Client modules', Object.keys(module.clients)),
    ...grants.flatMap(({ grant, calls: covered, isOnlyForClient }) =>
      listed(`needs the ${grant} grant${isOnlyForClient ? ` when the client serves ${grant}` : ''}`, covered),
    ),
    ...guardsWithoutCatch.map(
      ({ pattern, file, line }) => `guard with no .catch: ${pattern} at ${file}:${line}`,
    ),
    ...listed('newer than the contract that modhost follows, so passed on unchecked', newerNames),
  ];
}

function pluginNotes({ provides }: CompiledMod): string[] {
  const kinds = Object.entries(provides)
    .filter(([kind, parts]) => parts.length > 0 && kind !== 'modules' && kind !== 'mcpServers')
    .map(([kind]) => (kind === 'hooks' ? 'settings hooks' : kind));
  return listed('left to the client, since modhost does not run them', kinds);
}

function jsonFinding({ file, line, column, field, message }: Finding): object {
  const place = [file, line, column].filter((part) => part !== undefined).join(':');
  return { path: field ?? place, message, file, line, column };
}

function jsonReport(root: string, { mod, errors, warnings }: Compilation): object {
  const module = mod?.module;
  const about = (file: string): object => ({
    file: join(root, file),
    errors: errors.filter((finding) => finding.file === file).map(jsonFinding),
    warnings: warnings.filter((finding) => finding.file === file).map(jsonFinding),
  });
  const others = new Set([
    ...(module ? [module.path] : []),
    ...[...errors, ...warnings].map(({ file }) => file),
  ]);
  others.delete(MANIFEST_PATH);
  return {
    target: join(root, MANIFEST_PATH),
    manifest: { ...about(MANIFEST_PATH), type: 'plugin', notes: mod ? pluginNotes(mod) : [] },
    contents: [...others].map((file) => {
      if (file !== module?.path) return { ...about(file), type: 'hooks', notes: [], modules: [] };
      const { uses, hooks, nextTo, clients } = module;
      const summary = {
        module: file,
        uses,
        hooks,
        nextTo,
        clients: Object.keys(clients),
        ...reviewOf(module),
      };
      return { ...about(file), type: 'hooks', notes: moduleNotes(module), modules: [summary] };
    }),
    provides: mod?.provides ?? null,
  };
}

function textReport(root: string, { mod, errors, warnings }: Compilation, success: boolean): string {
  const notes = mod
    ? [...(mod.module ? moduleNotes(mod.module) : ['no hooks module']), ...pluginNotes(mod)]
    : [];
  const verdict = success ? 'Valid' : errors.length > 0 ? 'Not valid' : 'Not valid under --strict';
  return [
    mod ? [mod.manifest.name, mod.manifest.version, `(${root})`].filter(Boolean).join(' ') : root,
    ...notes.map((note) => `  ${note}`),
    ...errors.map((finding) => `error: ${describeFinding(finding)}`),
    ...warnings.map((finding) => `warning: ${describeFinding(finding)}`),
    `${verdict}: ${counted(errors.length, 'error')}, ${counted(warnings.length, 'warning')}`,
  ]
    .map((line) => line.replaceAll('\n', '\\n'))
    .join('\n');
}

/** Compiles as the server does, under the same limits. */
async function compileFolder(root: string): Promise<Compilation> {
  try {
    return await compileInChild(await readModFolder(root));
  } catch (error) {
    if (!(error instanceof ModhostError)) throw error;
    return { errors: [{ file: MANIFEST_PATH, message: error.message }], warnings: [] };
  }
}

/** `modhost validate`. `dir` is a mod's folder or its plugin.json. Returns the exit code. */
export async function validate(dir: string, flags: ValidateFlags): Promise<number> {
  const { strict = false, json = false } = flags;
  const root = basename(dir) === basename(MANIFEST_PATH) ? dirname(dirname(resolve(dir))) : resolve(dir);
  const compilation = await compileFolder(root);
  const success = compilation.errors.length === 0 && !(strict && compilation.warnings.length > 0);
  const report = json
    ? JSON.stringify({ success, strict, ...jsonReport(root, compilation) }, null, 2)
    : textReport(root, compilation, success);
  process.stdout.write(`${printable(report)}\n`);
  return success ? 0 : 1;
}
