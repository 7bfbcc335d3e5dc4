// What simple programs print, so that text can be followed into a variable, `xargs` or a shell.
import { byName, firstWhere, has, joined, split, textsOf, UNKNOWN } from './args';
import type { Arg } from './args';
import { resolve } from './paths';
import { spend } from './shell';
import type { Shell } from './shell';

type Printer = (args: Arg[], shell: Shell, stdin: string) => string;

const ESCAPES: Record<string, string> = { n: '\n', t: '\t', 0: '\0', '\\': '\\' };

const unescaped = (text: string): string =>
  text.replace(/\\(?:x([\da-f]{2})|([nt0\\]))/gi, (all, hex?: string, letter?: string) =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : (ESCAPES[letter!] ?? all),
  );

export function fromBase64(text: string): string {
  try {
    return atob(text);
  } catch {
    return UNKNOWN;
  }
}

const echo: Printer = (args) => {
  const text = joined(args.slice(firstWhere(args, (text) => !/^-[neE]+$/.test(text))));
  // Some shells read escapes without -e.
  return `${unescaped(text)}\n`;
};

const printf: Printer = (args, shell) => {
  const [format = '', ...values] = textsOf(args[0]?.text === '--' ? args.slice(1) : args);
  let output = '';
  let used = 0;
  do {
    spend(shell, format.length / 100);
    output += unescaped(format).replace(/%[-\d.]*[a-z]/g, () => values[used++] ?? '');
  } while (used > 0 && used < values.length);
  return output;
};

const cat: Printer = (args, shell, stdin) => {
  const { operands } = split(args);
  const contents = ({ text }: Arg): string =>
    text === '-' ? stdin : (shell.check.files.get(resolve(text, shell.cwd)) ?? `${UNKNOWN}\n`);
  return operands.length === 0 ? stdin : operands.map(contents).join('');
};

const ls: Printer = (args) => {
  const { options, operands } = split(args);
  if (has(options, /^-\w*d/)) return `${joined(operands)}\n`;
  return has(operands, /[*?]/) ? `${joined(operands)}\n` : '*\n';
};

const lastPath = (args: Arg[], { cwd }: Shell): string => resolve(args.at(-1)?.text ?? UNKNOWN, cwd);

const PRINTERS = byName<Printer>({
  echo,
  printf,
  'cat sort uniq': cat,
  ls,
  pwd: (_, { cwd }) => `${cwd}\n`,
  'whoami logname': () => '~\n',
  which: (args) => `${joined(split(args).operands)}\n`,
  'realpath readlink': (args, shell) => `${lastPath(args, shell)}\n`,
  dirname: (args, shell) => `${resolve('..', lastPath(args, shell))}\n`,
  printenv: ([name], { variables }) => joined(variables[name?.text ?? ''] ?? [{ text: UNKNOWN }]),
  base64: (args, _, stdin) => (has(args, /^(-[dD]|--decode)$/) ? fromBase64(stdin) : UNKNOWN),
  'true false : test [ export local declare readonly mkdir': () => '',
});

export function outputOf(program: string, args: Arg[], shell: Shell, stdin: string): string {
  const output = PRINTERS.get(program)?.(args, shell, stdin) ?? `${UNKNOWN}\n`;
  spend(shell, output.length / 100);
  return output;
}
