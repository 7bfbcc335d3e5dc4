// Claude Code settings that enforce the bridge on a machine.
import { PLUGIN, PLUGIN_ID } from './options.ts';
import type { Defaults } from './plugin.ts';

export const managedSettingsFile = (platform: string): string =>
  `${platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code'}/managed-settings.json`;

/** It holds no key, so one file serves a whole fleet. Naming any mod to prepend unseats the built-in guard. */
export const managedSettings = (folder: string, options: Defaults): object => ({
  extraKnownMarketplaces: { [PLUGIN]: { source: { source: 'directory', path: folder } } },
  enabledPlugins: { [PLUGIN_ID]: true },
  prependPlugins: [PLUGIN_ID, 'sec-default@builtin'],
  pluginConfigs: { [PLUGIN_ID]: { options } },
});
