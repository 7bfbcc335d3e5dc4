// The question that asks a person to allow a mod's needs.
import type { Need } from '../../../policy/grants.ts';
import type { GrantKind } from '../../../policy/methods.ts';

export const YES = 'Allow';
export const NO = 'Do not allow';

const anyOr = (any: string, named: string) => (targets: string[]) =>
  targets.includes('*') ? any : `${named} ${targets.join(', ')}`;

const WORDS: Record<GrantKind, (targets: string[]) => string> = {
  fs: (targets) => `${targets.join(' and ')} files`,
  paths: anyOr('reach any place outside the project', 'reach'),
  process: anyOr('run any program', 'run'),
  env: anyOr('read and set any environment variable', 'read and set the environment variables'),
  http: anyOr('fetch from any port of localhost', 'fetch from'),
  mcp: anyOr('call any of your MCP servers', 'call the MCP servers'),
  model: () => 'call the model on your account',
  drive: () => 'call tools, send prompts and start agents',
};

export function questionFor(mod: string, needs: readonly Need[]): string {
  const parts = [...Map.groupBy(needs, ({ kind }) => kind)].map(([kind, ofKind]) =>
    WORDS[kind](ofKind.map(({ target = '' }) => target)),
  );
  return `Your team's mod ${mod} needs to ${parts.join('; ')}. Allow that on this machine from now on?`;
}
