// PowerShell, and the cmd.exe lines that it starts. Bash's parser cannot read them, so they are split into words here.
import { has, joined, programName, UNKNOWN, UNSET } from './args';
import type { Arg } from './args';
import { run } from './commands';
import { fromWindows, HOME, isVital, resolve } from './paths';
import { checkDeletion, checkOverwrite } from './rules';
import { nested, spend, subshell } from './shell';
import type { Shell } from './shell';

const COMMENT = String.raw`<#[^]*?(?:#>|$)|#.*|\x60\r?\n`;
const HERE_STRING = String.raw`@(?<quote>['"])\r?\n(?<here>[^]*?)(?:\n\k<quote>@|$)`;
const QUOTED = String.raw`'[^']*'?|"(?:[^"\x60]+|\x60[^])*"?`;
const WORD = String.raw`(?<word>(?:\$\{[^}\s]{1,80}\}|[^\s;|&(){},='"\x60]+|\x60.|${QUOTED})+|=)`;
const TOKEN = new RegExp(
  [COMMENT, HERE_STRING, String.raw`(?<mark>\|\||[$@]?\(|[;|&){}\n])`, WORD].join('|'),
  'g',
);

const ENVIRONMENT = new Map(
  Object.entries({
    home: HOME,
    userprofile: HOME,
    homepath: HOME,
    username: '~',
    homedrive: 'C:',
    systemdrive: 'C:',
    systemroot: 'C:/Windows',
    windir: 'C:/Windows',
    programfiles: 'C:/Program Files',
    programdata: 'C:/ProgramData',
    appdata: `${HOME}/AppData`,
    localappdata: `${HOME}/AppData`,
  }),
);

function interpolated(text: string, shell: Shell): string {
  return text.replace(/`(.)|\$\{?(env:)?(\w+)\}?/gi, (_, escaped?: string, env?: string, name = '') => {
    if (escaped) return escaped;
    const key = name.toLowerCase();
    const set = shell.variables[`$${key}`];
    const value = set
      ? (set.find((item) => isVital(asPath(item), shell.cwd))?.text ?? joined(set))
      : key === 'pwd'
        ? shell.cwd
        : (ENVIRONMENT.get(key) ?? (env ? UNKNOWN : UNSET));
    spend(shell, value.length / 100 + (set?.length ?? 0));
    return value;
  });
}

const valueOfWord = (word: string, shell: Shell): string =>
  word.replace(
    /'([^']*)'?|"((?:[^"`]+|`[^])*)"?|(?:[^'"`]+|`.)+/g,
    (bare, single?: string, double?: string) => {
      if (single !== undefined) return single;
      const text = double?.replace(/(?<!`)\$\(([^()]*)\)/g, (_, inner) =>
        checkPowerShell(inner, subshell(shell)),
      );
      return interpolated(text ?? bare, shell);
    },
  );

const asPath = ({ text }: Arg): Arg => ({
  text: fromWindows(text).replace(/^~(?=\/|$)/, HOME),
  isGlob: true,
});

const FILTER = /^-(fi|inc)/i;
const isSwitch = ({ text }: Arg): boolean => /^(-|\/[a-z](:.*)?$)/i.test(text);

function pathsOf(args: Arg[]): Arg[] {
  const spread = args.map((arg) => ({ text: arg.text.replace(/^-(literal)?path:/i, '') }));
  return spread
    .filter((arg, at) => !isSwitch(arg) && !/^-(fi|inc|ex|er|ea|dest|val)/i.test(args[at - 1]?.text ?? ''))
    .map(asPath);
}

const isNarrowed = (args: Arg[]): boolean =>
  args.some(({ text }, at) => FILTER.test(text) && !/^\*(\.\*)?$/.test(args[at + 1]?.text ?? ''));

/** Checks one command, and returns the items that it would pass down the pipeline. */
function command(words: Arg[], shell: Shell, piped: Arg[]): Arg[] {
  const [name, ...args] = words;
  if (!name) return piped;
  spend(shell, 1 + piped.length + (words.length * shell.cwd.length) / 100);
  const program = programName(name.text);
  const given = pathsOf(args);
  const paths = given.length > 0 ? given : piped.map(asPath);
  if (has(args, /^-whatif(:true)?$/i)) return [];

  if (/^(remove-item|ri|rm|rmdir|rd|del|erase)$/.test(program)) {
    const isRecursive = has(args, /^(-r(e\w*)?(:.*)?|-rf|-fr|--recursive|\/s(\/q)?)$/i);
    if (!isNarrowed(args)) (isRecursive ? checkDeletion : checkOverwrite)(paths, shell.cwd);
    return [];
  }
  if (/^(set-location|sl|cd|chdir|push-location|pushd)$/.test(program)) {
    shell.cwd = resolve(paths[0]?.text ?? HOME, shell.cwd);
    return [];
  }
  if (/^(get-childitem|gci|ls|dir)$/.test(program)) {
    if (isNarrowed(args) || has(given.slice(1), /\*/)) return [{ text: UNKNOWN }];
    return (paths.length > 0 ? paths : [{ text: '.' }]).map(({ text }) => ({ text: `${text}/*` }));
  }
  if (/^(get-item|gi|resolve-path)$/.test(program)) return paths;
  if (/^(write-output|echo)$/.test(program)) return args;
  if (program === 'join-path') return [{ text: given.map(({ text }) => text).join('/') }];
  if (/^(foreach-object|foreach|%)$/.test(program)) return (shell.variables.$_ = piped);
  if (/^(invoke-expression|iex)$/.test(program)) {
    const code = args.filter(({ text }) => !/^-command$/i.test(text));
    return [{ text: checkPowerShell(joined(code.length > 0 ? code : piped), shell) }];
  }
  if (/^(start-process|saps|start)$/.test(program)) {
    const line = args.filter(({ text }) => !/^-(filepath|argumentlist|args|wait|nonewwindow)$/i.test(text));
    return [{ text: checkPowerShell(joined(line), subshell(shell)) }];
  }
  if (/^\[(system\.)?io\.directory\]::delete$/.test(program)) checkDeletion(given, shell.cwd);
  return [{ text: run(words, shell, joined(piped)).trimEnd() }];
}

interface Statement {
  words: Arg[];
  piped: Arg[];
  /** The variable that it assigns to. */
  target?: string;
  /** Whether its first word is a value, and no program. */
  isValue?: boolean;
  loopVariable?: string;
}

/** Returns what the last statement would print. */
export function checkPowerShell(script: string, shell: Shell): string {
  spend(shell, script.length / 100);
  return nested(shell, () => {
    const enclosing: Statement[] = [];
    let current: Statement = { words: [], piped: [] };
    let previous = '';

    function finish(isPiped = false): Arg[] {
      const { words, piped, target, isValue, loopVariable } = current;
      // `foreach ($item in …)`
      if (isValue && loopVariable) shell.variables[loopVariable] = words.slice(2);
      const items = isValue ? words : command(words, shell, piped);
      if (target && !isPiped) shell.variables[target] = items;
      current = isPiped ? { words: [], piped: items, target } : { words: [], piped: [] };
      return items;
    }

    for (const { 0: token, groups = {}, index } of script.matchAll(TOKEN)) {
      const { here, mark, word } = groups;
      spend(shell, 0.2);
      if (word === '=' && current.words.length === 1 && previous.startsWith('$')) {
        current = { words: [], piped: [], target: previous.toLowerCase().replace('env:', '') };
      } else if (here !== undefined || word) {
        if (current.words.length === 0) current.isValue = /^['"$@]/.test(token) && previous !== '&';
        if (word === 'in' && current.words.length === 1) current.loopVariable = previous.toLowerCase();
        const text = here ?? valueOfWord(token.replace(/^\$_\.FullName$/i, '$$_'), shell);
        const isSpelledOut = script === shell.check.command && text === token;
        current.words.push({ text, span: isSpelledOut ? [index, index + token.length] : undefined });
      } else if (mark?.endsWith('(')) {
        enclosing.push(current);
        current = { words: [], piped: [] };
      } else if (mark === ')') {
        const items = finish();
        current = enclosing.pop() ?? current;
        spend(shell, items.length / 10);
        for (const item of items) current.words.push(item);
      } else if (mark && !(mark === '\n' && previous === '|')) finish(mark === '|');
      previous = token;
    }
    let items = finish();
    for (const statement of enclosing.reverse()) {
      current = statement;
      items = finish();
    }
    return joined(items);
  });
}
