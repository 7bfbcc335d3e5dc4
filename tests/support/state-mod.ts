import { modFiles } from './server.ts';

/** A mod's files, with the declaration that it needs to keep one key in `$.state`. */
export const modWithState = (name, key, source) => ({
  ...modFiles(name, source),
  '.claude-plugin/plugin.json': JSON.stringify({ name, types: './types.d.ts' }),
  'types.d.ts': `declare module 'claude-code' { interface PluginState { ${name}: { ${key}: unknown } } }`,
});
