// Claude Code's environment. `$.env` takes only names that stand in the bridge's source.
import { asData } from '../../../policy/shapes.ts';
import { Refusal } from '../../sdk/errors.ts';
import { isVariableName, READ_VARIABLES } from '../options.ts';
import type { Call } from './engine.ts';

export async function readVariable(call: Call, name: string): Promise<string | undefined> {
  if (READ_VARIABLES.includes(name)) return call(`env.get ${name}`);
  if (!isVariableName(name)) throw new Error(`${name} is not the name of a variable.`);
  const { exitCode, stdout } = asData(await call('process.run', ['printenv', name]));
  return exitCode === 0 ? String(stdout).replace(/\n$/, '') : undefined;
}

/** The error for a call that the bridge's source has no line for, such as `env.set NAME`. */
export function unknownCall(method: string): Refusal {
  const [, name] = /^env\.set (\w+)$/.exec(method) ?? [];
  const remedy = name === undefined ? 'modhost connect' : `modhost connect --set-env ${name}`;
  return new Refusal(`This bridge was written without ${method}. Write it again with: ${remedy}`);
}
