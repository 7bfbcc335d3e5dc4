// Claude Code settings: those that enforce the bridge on a machine, and those that do without it.
import { PLUGIN, PLUGIN_ID } from './options.ts';
import type { Defaults } from './plugin.ts';

export const TOKEN_VARIABLE = 'MODHOST_TOKEN';

export const managedSettingsFile = (platform: string): string =>
  `${platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code'}/managed-settings.json`;

/** It holds no key, so one file serves a whole fleet. Naming any mod to prepend unseats the built-in guard. */
export const managedSettings = (folder: string, options: Defaults): object => ({
  extraKnownMarketplaces: { [PLUGIN]: { source: { source: 'directory', path: folder } } },
  enabledPlugins: { [PLUGIN_ID]: true },
  prependPlugins: [PLUGIN_ID, 'sec-default@builtin'],
  pluginConfigs: { [PLUGIN_ID]: { options } },
});

/** By default a hook that fails lets its event through. A blocked batch stops the turn before the model reads it. */
const BLOCKING_HOOKS = ['UserPromptSubmit', 'PreToolUse', 'PostToolBatch'];
const OTHER_HOOKS = [
  'PermissionRequest',
  'PostToolUse',
  'PostToolUseFailure',
  'Notification',
  'SubagentStart',
  'SubagentStop',
  'PreCompact',
  'PostCompact',
  'Stop',
  'SessionEnd',
];

export function hookSettings(url: string): object {
  const hook = {
    type: 'http',
    url: `${url}/v1/hooks`,
    timeout: 60,
    headers: { Authorization: `Bearer $${TOKEN_VARIABLE}` },
    allowedEnvVars: [TOKEN_VARIABLE],
  };
  const entries = [
    ...BLOCKING_HOOKS.map((name) => [name, [{ hooks: [{ ...hook, onFailure: 'block' }] }]]),
    ...OTHER_HOOKS.map((name) => [name, [{ hooks: [hook] }]]),
  ];
  return { hooks: Object.fromEntries(entries) };
}
