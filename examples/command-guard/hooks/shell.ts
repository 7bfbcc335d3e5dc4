// Enough of a shell's grammar to tell a command from text that only mentions one.

export interface Word {
  /** Without its quotes and escapes. */
  text: string;
  start: number;
  end: number;
}

const HEREDOC = String.raw`(?<!<)<<-?[ \t]?['"]?(?<delimiter>\w+)['"]?`;
const SEPARATOR = String.raw`(?<separator>[;&|()\x60\n])`;
const WORD = String.raw`(?<word>(?:[^\s;&|()<>\x60'"\\]+|\\[^]|'[^']*'?|"(?:[^"\\]+|\\[^])*"?)+)`;
const TOKEN = [String.raw`\\\n`, '#.*', HEREDOC, SEPARATOR, WORD].join('|');

const unquoted = (word: string): string =>
  word.replace(
    /\\([^])|'([^']*)'?|"((?:[^"\\]+|\\[^])*)"?/g,
    (_, escaped?: string, single?: string, double?: string) =>
      escaped ?? single ?? (double ?? '').replace(/\\(["\\$`])/g, '$1'),
  );

function endOfHeredoc(script: string, from: number, delimiter: string): number {
  const lastLine = new RegExp(String.raw`^\t*${delimiter}$`, 'gm');
  lastLine.lastIndex = from;
  return lastLine.test(script) ? lastLine.lastIndex : script.length;
}

/** The simple commands of a script, each as its words. */
export function commandsOf(script: string): Word[][] {
  const commands: Word[][] = [[]];
  const tokens = new RegExp(TOKEN, 'g');
  let heredoc: string | undefined;
  for (let token = tokens.exec(script); token; token = tokens.exec(script)) {
    const { delimiter, separator, word } = token.groups ?? {};
    if (word) commands.at(-1)?.push({ text: unquoted(word), start: token.index, end: tokens.lastIndex });
    if (separator) commands.push([]);
    heredoc = delimiter ?? heredoc;
    if (separator === '\n' && heredoc) {
      tokens.lastIndex = endOfHeredoc(script, tokens.lastIndex, heredoc);
      heredoc = undefined;
    }
  }
  return commands;
}

const WRAPPER = /^(sudo|doas|env|command|exec|nohup|nice|time|timeout|xargs|if|then|else|while|do|\{|!)$/;
const baseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

/** The arguments given to `program`, if the command runs it: directly, or through `sudo` and the like. */
export function argumentsOf(words: Word[], program: RegExp): Word[] | undefined {
  const first = words.findIndex(({ text }) => !/^\w+=/.test(text));
  const isWrapped = WRAPPER.test(baseName(words[first]?.text ?? ''));
  const at = words.findIndex(
    ({ text }, index) => (isWrapped || index === first) && program.test(baseName(text)),
  );
  return at < 0 ? undefined : words.slice(at + 1);
}
