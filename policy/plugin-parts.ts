// What a plugin ships beside its hooks module: which parts need a grant, and which cannot reach Claude Code.
import type { Need } from './grants.ts';
import { asData, type Data } from './shapes.ts';

/** A client lists this in `serves` if it delivers the parts. */
export const PARTS_SERVICE = 'plugin.parts';

export const MODS_ROOT = '/modhost/mods';

/** Where a mod believes its folder to be. It is no path of the server's. */
export const rootOf = (name: string): string => `${MODS_ROOT}/${name}`;

/** One settings hook as its plugin wrote it, with the event and matcher that it stands under. */
export interface SettingsHook extends Data {
  event: string;
  matcher?: string;
  needs: Need[];
  /** Whether the bridge runs it. Claude Code runs the others, from the plugin's folder. */
  isRunByBridge: boolean;
}

/** A part that Claude Code gets only if its needs are granted and allowed: a file, or an entry of the manifest. */
export interface GatedPart {
  name: string;
  needs: Need[];
  path?: string;
  field?: string;
  value?: unknown;
}

/** How a plugin's parts reach Claude Code. */
export interface Delivery {
  /** The manifest without the gated parts. It is absent if the bridge's own running of hooks is all there is. */
  manifest?: Data;
  parts: GatedPart[];
  hooks: SettingsHook[];
  undeliverable: string[];
}

/** A plugin's parts by kind, as the loader lists them. */
export type Provides = Readonly<Record<string, readonly unknown[] | undefined>>;

const entriesOf = (provides: Provides, kind: string): Data[] => (provides[kind] ?? []).map(asData);

/** The program that a shell line is given to. A grant of it covers whatever the line starts. */
export const SHELL = 'sh';

/** A program of the plugin's own is named from its root, as in `./bin/check`. One built from a variable is `*`. */
function programNeed(command: unknown): Need {
  const target = String(command).replace(/^\$\{CLAUDE_PLUGIN_ROOT\}\//, './');
  return { kind: 'process', target: target.includes('${') ? '*' : target };
}

/** What a settings hook needs. With `args`, no shell reads its command. */
export function needOfHook({ type, command, args, url }: Data): Need | undefined {
  if (type === 'command') return programNeed(args === undefined ? SHELL : command);
  if (type !== 'http') return undefined;
  return { kind: 'http', target: hostIn(url) };
}

function hostIn(url: unknown): string {
  const host = /^\w+:\/\/([^/]+)/.exec(String(url))?.[1]?.toLowerCase();
  return host === undefined || host.includes('$') ? '*' : host.replace(/:(80|443)$/, '');
}

/** What an entry of `provides.mcpServers` needs. */
export function needOfServer({ type, target }: Data): Need {
  if (type === 'stdio') return programNeed(target);
  return type === 'mcpb' ? { kind: 'process', target: '*' } : { kind: 'http', target: hostIn(target) };
}

/** The grants that a plugin's parts need in order to run on the person's machine. */
export function needsOfParts(_mod: string, provides: Provides): Need[] {
  const needs = [
    ...entriesOf(provides, 'hooks').flatMap((hook) => needOfHook(hook) ?? []),
    ...entriesOf(provides, 'mcpServers').map(needOfServer),
    ...entriesOf(provides, 'lspServers').map(({ command }) => programNeed(command)),
    ...entriesOf(provides, 'monitors').map(() => programNeed(SHELL)),
    ...(provides.bin ?? []).map((name) => programNeed(`./bin/${String(name)}`)),
  ];
  return [...new Map(needs.map((need) => [`${need.kind} ${need.target}`, need])).values()];
}

/** One sentence for each part that the bridge cannot hand to Claude Code. */
export function undeliverableParts(provides: Provides): string[] {
  const isSetup = ({ event }: Data): boolean => event === 'Setup';
  return entriesOf(provides, 'hooks').some(isSetup)
    ? ['Its Setup hook does not run: Claude Code raises that event before the bridge has connected.']
    : [];
}

const KIND_NAMES: Record<string, string> = {
  skills: 'skills',
  commands: 'commands',
  agents: 'agents',
  hooks: 'settings hooks',
  mcpServers: 'MCP servers',
  lspServers: 'LSP servers',
  monitors: 'monitors',
  outputStyles: 'output styles',
  themes: 'themes',
  workflows: 'workflows',
  bin: 'programs in bin/',
};

/** The kinds of part that a plugin ships beside its hooks module, in words. Only the bridge delivers them. */
export const kindsOfParts = (provides: Provides): string[] =>
  Object.entries(KIND_NAMES).flatMap(([kind, name]) => (provides[kind]?.length ? [name] : []));
