// The lines of the bridge's hooks module that set variables. `modhost connect` writes them, and so does the bridge.
import { isVariableName } from './options.ts';

export const ENTRY_FILE = 'hooks/register.js';
export const LAST_CASE = 'default: throw new UnknownCall(method);';

export function withVariables(source: string, names: readonly string[]): string {
  const lines = [...new Set(names)]
    .filter(isVariableName)
    .map((name) => `case 'env.set ${name}': return $.env.set('${name}', args[0]);`)
    .filter((line) => !source.includes(line));
  return source.replace(LAST_CASE, () => [...lines, LAST_CASE].join('\n    '));
}
