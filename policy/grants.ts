import { ALL_METHODS } from './catalog.ts';
import { ModhostError } from './errors.ts';
import type { GrantKind } from './methods.ts';
import { nounOf } from './patterns.ts';
import { shellWord } from './shell.ts';
import { asData, type Data } from './shapes.ts';
import { isSideload } from './sideloads.ts';

export interface Grants {
  http?: string[];
  fs?: ('read' | 'write')[];
  process?: string[];
  env?: string[];
  mcp?: string[];
  model?: boolean;
  drive?: boolean;
}

/** What one call needs. `target` is the host, program, variable, server or kind of file access. */
export interface Need {
  kind: GrantKind;
  target?: string;
}

const FILE_READS = new Set(['fs.read', 'fs.list', 'fs.exists', 'fs.stat', 'fs.ancestors']);

/** A URL's host as an `http` grant spells it: with its port, unless that is 80 or 443. */
export function hostOf(url: URL): string {
  const host = url.hostname.replace(/\.$/, '');
  return ['', '80', '443'].includes(url.port) ? host : `${host}:${url.port}`;
}

function targetOf(kind: GrantKind, method: string, input: Data): unknown {
  switch (kind) {
    case 'fs':
      return FILE_READS.has(method) ? 'read' : 'write';
    case 'env':
      return input.name;
    case 'mcp':
      // `$.mcp.connect` hands back a manifest's server under a longer name, which the same grant covers.
      return typeof input.server === 'string' ? input.server.replace(/^plugin:[^:]+:/, '') : undefined;
    case 'process':
      return Array.isArray(input.argv) && !ALL_METHODS.get(method)?.isNewer ? input.argv[0] : undefined;
    case 'http': {
      const url = typeof input.url === 'string' && !asData(input.init).socketPath && URL.parse(input.url);
      return url ? hostOf(url) : undefined;
    }
    default:
      return undefined;
  }
}

/** The grant that covers a call. One whose target cannot be told needs the grant `*`. */
export function needOf(method: string, input: Data): Need | undefined {
  const kind = ALL_METHODS.get(method)?.grant;
  if (kind === undefined) return undefined;
  if (kind === 'model' || kind === 'drive') return { kind };
  const target = targetOf(kind, method, input);
  return { kind, target: typeof target === 'string' ? target : '*' };
}

function coversHost(grant: string, host: string): boolean {
  const pattern = grant.toLowerCase().replace(/:(80|443)$/, '');
  return pattern === host || (pattern.startsWith('*.') && host.endsWith(pattern.slice(1)));
}

export function isGranted(grants: Grants, { kind, target = '' }: Need): boolean {
  const held: boolean | readonly string[] = grants[kind] ?? false;
  if (typeof held === 'boolean') return held;
  return held.some(
    (grant) => grant === '*' || (kind === 'http' ? coversHost(grant, target) : grant === target),
  );
}

export const describeNeed = ({ kind, target }: Need): string =>
  target === undefined ? kind : `${kind} ${target}`;

export const PLACEHOLDERS: Partial<Record<GrantKind, string>> = {
  http: 'HOST',
  process: 'PROGRAM',
  mcp: 'SERVER',
};

function grantFlag({ kind, target = PLACEHOLDERS[kind] }: Need): string {
  return target === undefined ? `--${kind}` : `--${kind} ${shellWord(target)}`;
}

export const grantCommand = (mod: string, needs: readonly Need[]): string =>
  ['modhost grant', shellWord(mod), ...needs.map(grantFlag)].join(' ');

export function notGranted(mod: string, need: Need): ModhostError {
  const remedy = isSideload(mod)
    ? 'A sideload can be given none.'
    : `An admin gives it with: ${grantCommand(mod, [need])}`;
  return new ModhostError(
    'NOT_GRANTED',
    `${mod} lacks the ${need.kind} grant for this call. ${remedy}`,
    need,
  );
}

/** Whether a client's `serves` list names a method or its namespace. */
export const isServed = (serves: readonly string[], method: string): boolean =>
  serves.includes(method) || serves.includes(nounOf(method));
