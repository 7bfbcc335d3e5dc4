// Flags that several commands share, and the variables that stand for them.
import { delimiter } from 'node:path';
import { InvalidArgumentError, Option } from 'commander';
import { messageOf, ModhostError } from '../policy/errors.ts';
import { type Data, isData } from '../policy/shapes.ts';

const variableOf = (option: Option): string => `MODHOST_${option.name().toUpperCase().replaceAll('-', '_')}`;

/** An option that a `MODHOST_*` variable can also set. */
export function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(variableOf(option));
}

/** Repeatable, and in a variable separated by `separator`. */
export const listSetting = (flags: string, description: string, separator: string): Option =>
  setting(flags, description).argParser((value, earlier?: string[]) => [
    ...(earlier ?? []),
    ...value.split(separator).filter(Boolean),
  ]);

export const wholeNumber =
  (max: number) =>
  (value: string): number => {
    if (!/^\d+$/.test(value) || Number(value) > max)
      throw new InvalidArgumentError(`It must be a whole number up to ${max}.`);
    return Number(value);
  };

export const timeSetting = (flags: string, description: string, usual: number): Option =>
  setting(flags, description)
    .default(usual)
    .argParser((value) => {
      if (!/^\d+(\.\d+)?$/.test(value) || Number(value) === 0)
        throw new InvalidArgumentError('It must be a number above 0.');
      return Number(value);
    });

export const isOn = (value: string | undefined): boolean =>
  value !== undefined && !/^(|0|false|no|off)$/i.test(value);

export const pluginDirSetting = (): Option =>
  listSetting('--plugin-dir <dir>', 'a mod, or a folder of mods; repeatable', delimiter);

export const pluginDirsOf = ({ pluginDir }: { pluginDir?: string[] }): string[] =>
  pluginDir ?? process.env.CLAUDE_CODE_PLUGIN_DIRS?.split(delimiter).filter(Boolean) ?? [];

export function parseObject(what: string, json: string): Data {
  try {
    const value: unknown = JSON.parse(json);
    if (isData(value)) return value;
    throw new Error('it is not an object');
  } catch (error) {
    throw new ModhostError('BAD_INPUT', `${what} must be a JSON object: ${messageOf(error)}`);
  }
}
