// The files of the plugin folder that `modhost connect` writes.
import { entrySource, LOADED_VARIABLE } from './entry.ts';
import { type Options, NOTICES_VARIABLE, PLUGIN, UNREACHABLE_CHOICES } from './options.ts';
import { ENTRY_FILE } from './variable-lines.ts';

export type Defaults = Omit<Options, 'token'>;

const description = "Runs your team's mods on a modhost server";
const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

// None is required: a plugin that lacks a required option does not load, and the session would run unguarded.
const userConfigOf = ({ url, allow, onUnreachable }: Defaults): object => ({
  url: { type: 'string', title: 'Server', description: "The modhost server's address", default: url },
  token: {
    type: 'string',
    title: 'Client key',
    description: 'Leave it empty to use the key that `modhost login` stored',
    sensitive: true,
  },
  allow: {
    type: 'string',
    title: 'What remote mods may do here',
    description: "With no question: JSON in the form of the policy's grants, or granted for all of those",
    default: allow,
  },
  onUnreachable: {
    type: 'string',
    title: 'With the server away',
    description: 'What becomes of a tool call that the mods cannot check',
    options: UNREACHABLE_CHOICES,
    default: onUnreachable,
  },
});

const NOT_LOADED =
  'The modhost bridge did not load, so no remote mod would guard this session. Run claude --debug to see why.';

const tripwire = {
  type: 'command',
  command: `test -n "$${LOADED_VARIABLE}" || { echo '${NOT_LOADED}' >&2; exit 2; }`,
};

// Claude Code prints the standard error of a hook that fails.
const printNotices = {
  type: 'command',
  command: `test -z "$${NOTICES_VARIABLE}" || { printf '\\n%s' "$${NOTICES_VARIABLE}" >&2; exit 2; }`,
};

const STATE_TYPES = `declare module 'claude-code' {
  interface PluginState {
    ${PLUGIN}: { session: { url: string; id: string; waiting?: string[] } };
  }
}
`;

/**
 * All but the two bundles. The folder is a marketplace too, so that it can be installed or managed.
 * `variables` are those that remote mods can set.
 */
export function pluginFiles(
  defaults: Defaults,
  version: string,
  variables: string[],
): Record<string, string> {
  const author = { name: PLUGIN };
  return {
    '.claude-plugin/plugin.json': json({
      name: PLUGIN,
      version,
      description,
      author,
      types: './types/index.d.ts',
      userConfig: userConfigOf(defaults),
    }),
    '.claude-plugin/marketplace.json': json({
      name: PLUGIN,
      description,
      owner: author,
      plugins: [{ name: PLUGIN, source: './', description }],
    }),
    'hooks/hooks.json': json({
      modules: ['./register.js'],
      hooks: { UserPromptSubmit: [{ hooks: [tripwire] }], SessionEnd: [{ hooks: [printNotices] }] },
    }),
    [ENTRY_FILE]: entrySource(variables),
    'types/index.d.ts': STATE_TYPES,
  };
}
