// A command's arguments, as far as they are known without running anything.

/** Stands in a text for what only running would tell, such as the output of `mktemp`. */
export const UNKNOWN = '\uE000';
/** Stands in a text for a variable that the command never sets, and that may therefore be empty. */
export const UNSET = '\uE001';

export interface Arg {
  text: string;
  /** Whether `*`, `?` and `[` in the text are wildcards. */
  isGlob?: boolean;
  /** Where the argument is in the tool's command, if it is spelled out there. */
  span?: [start: number, end: number];
}

/** Thrown to end a check. The message says why the command must not run. */
export class Refusal extends Error {}

export const withoutSpan = ({ text, isGlob }: Arg): Arg => ({ text, isGlob });
export const textsOf = (args: Arg[]): string[] => args.map(({ text }) => text);
export const joined = (args: Arg[]): string => textsOf(args).join(' ');
export const has = (args: Arg[], pattern: RegExp): boolean => args.some(({ text }) => pattern.test(text));

/** The index of the first argument that passes the test, or the length of the list. */
export function firstWhere(args: Arg[], test: (text: string) => boolean): number {
  const at = args.findIndex(({ text }) => test(text));
  return at < 0 ? args.length : at;
}

/** Lower case, since macOS and Windows find `RM` too. */
export const programName = (path: string): string =>
  path
    .slice(Math.max(path.lastIndexOf('/'), path.lastIndexOf('\\')) + 1)
    .toLowerCase()
    .replace(/\.(exe|com)$/, '');

/** Whether `option` takes the next argument. `valued` lists those that do, such as `-u --user`. */
function takesValue(option: string, valued: string[]): boolean {
  if (valued.includes(option)) return true;
  if (!/^-[a-zA-Z]+$/.test(option)) return false;
  return option.split('').findIndex((letter) => valued.includes(`-${letter}`)) === option.length - 1;
}

/** Separates options, wherever they stand, from operands. The values of options are in neither list. */
export function split(args: Arg[], valued = ''): { options: Arg[]; operands: Arg[] } {
  const names = valued.split(' ');
  const options: Arg[] = [];
  const operands: Arg[] = [];
  for (let at = 0; at < args.length; at++) {
    const arg = args[at]!;
    if (arg.text === '--') return { options, operands: operands.concat(args.slice(at + 1)) };
    (/^-./.test(arg.text) ? options : operands).push(arg);
    if (takesValue(arg.text, names)) at++;
  }
  return { options, operands };
}

/** The arguments from the first operand on. */
export function afterOptions(args: Arg[], valued = ''): Arg[] {
  const names = valued.split(' ');
  let at = 0;
  while (args[at]?.text.startsWith('-')) {
    const { text } = args[at++]!;
    if (text === '--') break;
    if (takesValue(text, names)) at++;
  }
  return args.slice(at);
}

/** The value of an option, written as `-c x`, `-lc x`, `--command x` or `--command=x`. */
export function valueOf(args: Arg[], spellings: string): string | undefined {
  const names = spellings.split(' ');
  for (const [at, { text }] of args.entries()) {
    if (takesValue(text, names)) return args[at + 1]?.text;
    const name = names.find((name) => text.startsWith(`${name}=`));
    if (name) return text.slice(name.length + 1);
  }
  return undefined;
}

/** A table in which one row serves each of the names in its key. */
export const byName = <Row>(rows: Record<string, Row>): Map<string, Row> =>
  new Map(
    Object.entries(rows).flatMap(([names, row]) => names.split(' ').map((name) => [name, row] as const)),
  );
