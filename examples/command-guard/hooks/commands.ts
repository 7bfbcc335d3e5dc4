// Checks one command, and whatever that command would start.
import {
  afterOptions,
  byName,
  firstWhere,
  has,
  joined,
  programName,
  split,
  textsOf,
  UNKNOWN,
  valueOf,
} from './args';
import type { Arg } from './args';
import { find } from './find';
import { git } from './git';
import { checkCode } from './interpreters';
import { fromBase64, outputOf } from './output';
import { HOME, resolve } from './paths';
import { checkProgram, hasRule } from './rules';
import { nested, spend, subshell } from './shell';
import type { Shell } from './shell';

/** Returns what the program would print, if that is known. */
type Handler = (args: Arg[], shell: Shell, stdin: string) => string | void;

const script = (text: string | undefined, shell: Shell, stdin?: string): string =>
  shell.check.bash(text ?? '', shell, stdin);

function fileOrStdin(path: string | undefined, shell: Shell, stdin: string): string | undefined {
  if (path === undefined || ['-', '/dev/stdin', '/dev/fd/0'].includes(path)) return stdin;
  return shell.check.files.get(resolve(path, shell.cwd));
}

/** A program that runs the command after its options and `operands` operands. `valued` lists options with values. */
const wrapper =
  (valued = '', operands = 0): Handler =>
  (args, shell, stdin) =>
    run(afterOptions(afterOptions(args, valued).slice(operands)), shell, stdin);

/** A wrapper that also takes `NAME=value`, and a folder to start in. */
const withEnvironment =
  (valued: string, folderOption: string): Handler =>
  (args, shell, stdin) => {
    const rest = afterOptions(args, valued);
    const own = args.slice(0, args.length - rest.length);
    const child = subshell(shell, resolve(valueOf(own, folderOption) ?? '.', shell.cwd));
    let at = 0;
    for (let match; (match = /^(\w+)=([^]*)/.exec(rest[at]?.text ?? '')); at++)
      child.variables[match[1]!] = [{ text: match[2]! }];
    const line = valueOf(own, '--split-string') ?? (valued.includes('-S') ? valueOf(own, '-S') : undefined);
    if (line !== undefined) return script(`${line} ${joined(rest)}`, child, stdin);
    if (rest.length === 0 && has(own, /^(-[is]|--login|--shell)$/)) return script(stdin, child);
    return run(rest.slice(at), child, stdin);
  };

/** A program with too many options to list. Its command starts at the first argument that names a watched program. */
const launcher =
  (verb?: RegExp): Handler =>
  (args, shell, stdin) => {
    const from = verb ? args.findIndex(({ text }) => verb.test(text)) + 1 : 0;
    if (verb && from === 0) return UNKNOWN;
    const rest = args.slice(args.findIndex(({ text }) => text === '--') + 1 || from);
    const at = rest.findIndex(({ text }) => !text.startsWith('-') && isKnown(programName(text)));
    return at < 0 ? UNKNOWN : run(rest.slice(at), subshell(shell, UNKNOWN), stdin);
  };

const commandOption =
  (spellings: string, otherwise: Handler): Handler =>
  (args, shell, stdin) => {
    const own = args.slice(
      0,
      firstWhere(args, (text) => isKnown(programName(text))),
    );
    const hasOption = valueOf([...own, { text: '' }], spellings) !== undefined;
    return hasOption
      ? script(valueOf(args, spellings), subshell(shell), stdin)
      : otherwise(args, shell, stdin);
  };

const sh: Handler = (args, shell, stdin) => {
  const dashed = args.map((arg) => (/^\+[a-zA-Z]$/.test(arg.text) ? { text: `-${arg.text[1]}` } : arg));
  const operands = afterOptions(dashed, '-o -O --rcfile --init-file');
  const options = args
    .slice(0, args.length - operands.length)
    .filter(({ text }) => /^(-\w+|--command)$/.test(text));
  if (has(options, /^-[a-z]*n[a-z]*$/)) return '';
  const child = { ...subshell(shell), isStrict: has(options, /^-\w*u/) };
  const [isInline, isPiped] = [has(options, /^-+\w*c/), has(options, /^-\w*s/)];
  child.variables['@'] = operands.slice(isInline ? 2 : isPiped ? 0 : 1);
  if (isInline) return script(operands[0]?.text, child, stdin);
  return script(isPiped ? stdin : (fileOrStdin(operands[0]?.text, shell, stdin) ?? UNKNOWN), child);
};

const powershell: Handler = (args, shell, stdin) => {
  const at = args.findIndex(({ text }) => /^-(c|com\w*|e|ec|enc\w*)$/i.test(text));
  const text = joined(at < 0 ? afterOptions(args, '-ExecutionPolicy') : args.slice(at + 1));
  const isEncoded = /^-e/i.test(args[at]?.text ?? '');
  const code = isEncoded ? fromBase64(text).replaceAll('\0', '') : text;
  return shell.check.powershell(code === '' || code === '-' ? stdin : code, subshell(shell));
};

const cmd: Handler = (args, shell) => {
  const line = joined(args.slice(args.findIndex(({ text }) => /^\/\/?[ck]$/i.test(text)) + 1));
  return shell.check.powershell(line.replace(/%(\w+)%/g, '$${env:$1}').replaceAll('&', ';'), subshell(shell));
};

const ssh: Handler = (args, shell, stdin) => {
  const valued = '-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w';
  const command = afterOptions(afterOptions(args, valued).slice(1), valued);
  return script(command.length > 0 ? joined(command) : stdin, subshell(shell, HOME), stdin);
};

const itemsOf = (stdin: string, item = /[^\s\0'"]+/g): Arg[] =>
  (stdin.match(item) ?? []).map((text) => ({ text, isGlob: true }));

function runWithItems(command: Arg[], items: Arg[], mark: string | undefined, shell: Shell): string {
  if (!mark) return run(command.concat(items), subshell(shell), UNKNOWN);
  const filled = (item: Arg): Arg[] =>
    command.map((arg) =>
      arg.text.includes(mark) ? { ...item, text: arg.text.split(mark).join(item.text) } : arg,
    );
  return items.map((item) => run(filled(item), subshell(shell), UNKNOWN)).join('');
}

const xargs: Handler = (args, shell, stdin) => {
  const valued = '-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs';
  const command = afterOptions(args, valued);
  const own = args.slice(0, args.length - command.length);
  const attached = textsOf(own).find((text) => /^(-[Ii]|--replace)/.test(text));
  const mark = valueOf(own, '-I -J') ?? (attached && (attached.replace(/^(-[Ii]|--replace=?)/, '') || '{}'));
  return runWithItems(command, itemsOf(stdin, mark ? /[^\n\0]+/g : undefined), mark, shell);
};

const parallel: Handler = (args, shell, stdin) => {
  const rest = afterOptions(args, '-j -n -P -S --jobs');
  const at = rest.findIndex(({ text }) => text === ':::');
  const line = joined(at < 0 ? rest : rest.slice(0, at));
  for (const { text } of at < 0 ? itemsOf(stdin) : rest.slice(at + 1))
    script(line.includes('{}') ? line.split('{}').join(text) : `${line} ${text}`, subshell(shell));
};

const cd: Handler = (args, shell) => {
  const target = split(args).operands[0]?.text ?? joined(shell.variables.HOME ?? []);
  const previous = joined(shell.variables.OLDPWD ?? []);
  shell.variables.OLDPWD = [{ text: shell.cwd }];
  shell.cwd = target === '-' ? previous : resolve(target, shell.cwd);
  return '';
};

const alias: Handler = (args, shell) => {
  for (const { text } of args) {
    const [, name, line] = /^([^=]+)=([^]*)/.exec(text) ?? [];
    if (!name) continue;
    shell.functions[name] = (args, caller, stdin) => {
      const child = subshell(caller);
      child.functions[name] = undefined;
      child.variables['@'] = args;
      return script(`${line} "$@"`, child, stdin);
    };
  }
};

const HANDLERS = byName<Handler>({
  'cd pushd': cd,
  popd: (_, shell, stdin) => cd([{ text: '-' }], shell, stdin),
  alias,
  eval: (args, shell, stdin) => script(joined(afterOptions(args)), shell, stdin),
  trap: (args, shell) => script(afterOptions(args)[0]?.text, subshell(shell)),
  'source .': ([file], shell, stdin) => {
    const text = fileOrStdin(file?.text, shell, stdin);
    // A file that cannot be read here may set any variable.
    shell.isStrict ||= text === undefined;
    return script(text, shell);
  },
  set: (args, shell) => {
    shell.isStrict ||= has(args, /^(-\w*u|nounset)/);
    if (args[0]?.text === '--') shell.variables['@'] = args.slice(1);
    return '';
  },
  shift: (_, { variables }) => void (variables['@'] = variables['@']?.slice(1)),
  unset: (args, { variables }) => args.forEach(({ text }) => (variables[text] = [{ text: '' }])),
  read: (args, { variables }, stdin) => {
    const names = split(args, '-d -n -N -p -t -u').operands;
    const line = names.length === 1 ? stdin.split('\n', 1)[0]! : UNKNOWN;
    for (const { text } of names) variables[text] = [{ text: line, isGlob: true }];
    return '';
  },
  tee: (args, { check, cwd }, stdin) => {
    for (const { text } of split(args).operands) check.files.set(resolve(text, cwd), stdin);
    return stdin;
  },

  'sh bash zsh dash ksh mksh ash fish csh tcsh': sh,
  'pwsh powershell': powershell,
  cmd,
  'python node nodejs bun deno perl ruby php awk gawk osascript': (args, shell, stdin) =>
    checkCode(`${joined(args)}\n${stdin}`, shell),
  'at batch': (_, shell, stdin) => script(stdin, subshell(shell)),
  su: commandOption('-c --command', (_, shell, stdin) => script(stdin, subshell(shell))),
  'runuser sg': commandOption('-c --command', wrapper('-u -g')),
  'script nix-shell': commandOption('-c --command --run', wrapper('', 1)),
  flock: commandOption('-c --command', wrapper('-w -E --timeout', 1)),
  watch: (args, shell) => script(joined(afterOptions(args, '-n --interval')), subshell(shell)),
  'tmux screen': (args, shell, stdin) => {
    for (const { text } of args) if (text.includes(' ')) script(text, subshell(shell));
    return launcher()(args, shell, stdin);
  },
  ssh,
  xargs,
  parallel,
  find: (args, shell) => find(args, shell, run),
  'fd fdfind': (args, shell) => {
    const at = firstWhere(args, (text) => /^(-[xX]|--exec(-batch)?)$/.test(text));
    const { options, operands } = split(args.slice(0, at), '-t -e -E -d');
    const [pattern, ...starts] = textsOf(operands);
    if (has(options, /^(-e|--ext|--changed)/) || !/^[.^]?$/.test(pattern ?? '')) return UNKNOWN;
    const items = (starts.length > 0 ? starts : ['.']).map((start) => ({ text: `${start}/*`, isGlob: true }));
    return at < args.length ? runWithItems(args.slice(at + 1), items, undefined, shell) : joined(items);
  },
  vagrant: (args, shell) => script(valueOf(args, '-c --command'), subshell(shell, HOME)),
  git,

  'sudo doas pkexec run0': withEnvironment(
    '-u -g -h -p -C -D -R -r -T -t -U --user --group --chdir --prompt',
    '-D --chdir',
  ),
  'env cross-env': withEnvironment('-u -C -S -P --unset --chdir --split-string', '-C --chdir'),
  command: (args, shell, stdin) =>
    /^-p?[vV]/.test(args[0]?.text ?? '')
      ? `${joined(args.slice(1))}\n`
      : start(afterOptions(args), shell, stdin),
  'builtin nohup setsid busybox toybox unbuffer fakeroot eatmydata noglob nocorrect chronic shx': wrapper(),
  exec: wrapper('-a'),
  time: wrapper('-f -o --format --output'),
  'nice ionice': wrapper('-n -c --adjustment --class --classdata'),
  stdbuf: wrapper('-i -o -e'),
  caffeinate: wrapper('-t -w'),
  sshpass: wrapper('-p -f -d'),
  'npx bunx pnpx': wrapper('-p --package'),
  wsl: wrapper('-d -u --distribution --user --cd'),
  'timeout gtimeout': wrapper('-s -k --signal --kill-after', 1),
  'chroot taskset chrt gosu su-exec setarch': wrapper('', 1),
  'strace ltrace valgrind nsenter unshare systemd-run systemd-inhibit setpriv prlimit numactl': launcher(),
  'firejail proxychains proxychains4 torsocks xvfb-run dotenv': launcher(),
  'docker podman nerdctl docker-compose kubectl oc lxc incus ip': launcher(/^(exec|run)$/),
  'uv poetry pipenv conda mamba bundle direnv mise asdf npm pnpm yarn': launcher(/^(exec|run|dlx)$/),
});

const handlerOf = (program: string): Handler | undefined =>
  HANDLERS.get(program.replace(/(?<=^python)[\d.]+$/, ''));

/** Whether the program can do harm, itself or through a command that it is given. */
export const isWatched = (program: string): boolean =>
  hasRule(program) || /^(find|git|eval|xargs|(ba|z)?sh)$/.test(program);

/** Those that a launcher looks for. Names that are common as images or scripts, such as `node`, are not among them. */
const isKnown = (program: string): boolean =>
  /^(rm|rimraf|chmod|chown|dd|mkfs.*|wipefs|shred|mv|rsync|find|git|(ba|z|a|da)?sh|sudo|echo|grep)$/.test(
    program,
  );

function start([name, ...args]: Arg[], shell: Shell, stdin: string): string {
  if (!name) return '';
  const written = name.text.includes('/') && shell.check.files.get(resolve(name.text, shell.cwd));
  if (written && /^(?!#!)|^#!.*sh\b/.test(written)) return sh([name, ...args], shell, stdin) ?? UNKNOWN;
  const program = programName(name.text);
  checkProgram(program, args, shell.cwd);
  return handlerOf(program)?.(args, shell, stdin) ?? outputOf(program, args, shell, stdin);
}

/** Checks a command, given with its program first, and returns what it would print. */
export function run(command: Arg[], shell: Shell, stdin: string): string {
  const size = command.reduce(
    (sum, { text }) => sum + 50 + text.length,
    stdin.length + shell.cwd.length * command.length,
  );
  spend(shell, size / 100);
  const defined = shell.functions[command[0]?.text ?? ''];
  return nested(shell, () =>
    defined ? defined(command.slice(1), shell, stdin) : start(command, shell, stdin),
  );
}
