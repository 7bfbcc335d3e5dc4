// Walks a Bash script in the order it would run, and hands each command to `run`. Every branch counts as taken.
import { joined, programName, Refusal, UNKNOWN, withoutSpan } from './args';
import type { Arg } from './args';
import { isWatched, run } from './commands';
import { expand, expandParts, expandText } from './expansion';
import { isVital, resolve } from './paths';
import { checkAppend, checkOverwrite } from './rules';
import { nested, spend, subshell } from './shell';
import type { Shell } from './shell';
import { forEachChild, parse } from './vendor/unbash.js';
import type * as Syntax from './vendor/unbash.js';

/** The text that the positions in the current nodes refer to. */
let source = '';

function within(text: string, walk: () => string): string {
  const outer = source;
  source = text;
  try {
    return walk();
  } finally {
    source = outer;
  }
}

function argsOf(words: readonly Syntax.Word[], shell: Shell): Arg[] {
  const args = words.flatMap((word) => expand(word, shell, substitute));
  return source === shell.check.command ? args : args.map(withoutSpan);
}

const substitute = (node: Syntax.SyntaxNode, shell: Shell): string =>
  children(node, subshell(shell), UNKNOWN);

function children(node: Syntax.SyntaxNode, shell: Shell, stdin: string): string {
  let output = '';
  forEachChild(node, (child) => void (output += walk(child, shell, stdin)));
  return output;
}

function assign({ name, value, append }: Syntax.Assignment, shell: Shell): void {
  const before = (append && shell.variables[name]) || [];
  shell.variables[name] =
    value.type === 'ArrayValue'
      ? before.concat(argsOf(value.elements, shell))
      : [{ text: joined(before) + expandText(value, shell, substitute) }];
  spend(shell, before.length / 10);
}

function redirected(
  redirects: readonly Syntax.Redirection[],
  shell: Shell,
  stdin: string,
  body: (stdin: string) => string,
): string {
  const { files } = shell.check;
  let written: { path: string; isAppended: boolean } | undefined;
  for (const redirect of redirects) {
    if (redirect.type === 'HereDoc') {
      const { parts, text } = redirect.body;
      stdin = parts ? expandParts(parts, shell, substitute) : text;
    } else if (redirect.target && redirect.type === 'HereString') {
      stdin = expandText(redirect.target, shell, substitute);
    } else if (redirect.target) {
      const targets = argsOf([redirect.target], shell);
      const path = resolve(joined(targets), shell.cwd);
      const isAppended = redirect.operator.endsWith('>>');
      if (redirect.operator === '<') stdin = files.get(path) ?? UNKNOWN;
      if (!redirect.operator.includes('>') || /^[\d-]$/.test(redirect.target.text)) continue;
      (isAppended ? checkAppend : checkOverwrite)(targets, shell.cwd);
      if (redirect.descriptor?.type !== 'FileDescriptor' || redirect.descriptor.value === 1)
        written = { path, isAppended };
    }
  }
  const output = body(stdin);
  if (!written) return output;
  files.set(written.path, (written.isAppended ? (files.get(written.path) ?? '') : '') + output);
  return '';
}

/** A script that tests a variable is taken to handle its being empty. */
function trust(word: string, { variables }: Shell): void {
  const name = /^"?\$\{?(\w+)/.exec(word)?.[1];
  if (name) variables[name] ??= [{ text: UNKNOWN }];
}

/** Each branch starts from the same state. Where they end differently, the more dangerous folder or value is kept. */
function branches(node: Syntax.If, shell: Shell, stdin: string): string {
  const clauses = [node, ...node.elif];
  for (const { clause } of clauses) walk(clause, shell, stdin);
  const bodies = [...clauses.map(({ then }) => then), ...(node.else ? [node.else] : [])];
  const ends = bodies.map((body) => {
    const end = { ...subshell(shell), functions: shell.functions };
    return { end, output: walk(body, end, stdin) };
  });
  const isDangerous = (values: Arg[] = []): boolean => values.some((value) => isVital(value, UNKNOWN));
  const start = shell.cwd;
  for (const [at, { end }] of ends.entries()) {
    if (end.cwd !== start && (at === 0 || !isDangerous([{ text: shell.cwd }]))) shell.cwd = end.cwd;
    for (const [name, values] of Object.entries(end.variables))
      if (at === 0 || !isDangerous(shell.variables[name])) shell.variables[name] = values;
  }
  return ends.map(({ output }) => output).join('');
}

function command(node: Syntax.Command, shell: Shell, stdin: string): string {
  const words = node.args.filter((arg) => arg.type === 'Word');
  if (/^(\[|test)$/.test(node.name?.value ?? '')) for (const { text } of words) trust(text, shell);
  const args = argsOf(node.name ? [node.name, ...words] : words, shell);
  for (const arg of node.args.filter((arg) => arg.type === 'Assignment')) {
    assign(arg, shell);
    if (node.name?.value === 'alias')
      args.push({ text: `${arg.name}=${joined(shell.variables[arg.name]!)}` });
  }
  const assignments = node.prefix.filter((item) => item.type === 'Assignment');
  const scope = node.name && assignments.length > 0 ? subshell(shell) : shell;
  for (const assignment of assignments) assign(assignment, scope);
  const output = redirected(node.redirects, shell, stdin, (input) => run(args, scope, input));
  shell.cwd = scope.cwd;
  return output;
}

function define(node: Syntax.Function, shell: Shell): void {
  const name = node.name.value;
  const definedIn = source;
  const text = source.slice(node.body.pos, node.body.end).replace(/\s+/g, '');
  if (text.includes(`${name}|${name}&`) || text.includes(`${name}&${name}`))
    throw new Refusal('it would start processes without end');
  let isRunning = false;
  const call = (args: Arg[], caller: Shell, stdin: string): string => {
    // A wrapper such as `git() { git "$@"; }` or a recursive function has been read once already.
    if (isRunning) return UNKNOWN;
    const outer = caller.variables['@'];
    caller.variables['@'] = args;
    isRunning = true;
    const output = nested(caller, () => within(definedIn, () => walk(node.body, caller, stdin)));
    isRunning = false;
    caller.variables['@'] = outer;
    return output;
  };
  // A trap or another shell may call it unseen.
  call([{ text: UNKNOWN }], subshell(shell, UNKNOWN), UNKNOWN);
  shell.functions[name] = call;
}

/** Bash runs the lines before a syntax error, and zsh may accept them all, so a doubtful script is not waved on. */
function checkSyntax({ errors, pos, end }: Syntax.ParsedScript): void {
  const [error] = errors ?? [];
  if (!error) return;
  const names = source.slice(pos, end).match(/[\w.-]+/g) ?? [];
  if (names.some((name) => isWatched(programName(name))))
    throw new Refusal(`it is not valid Bash (${error.message.slice(0, 100)}), so it could not be checked`);
}

/** Returns what the node would print. */
function walk(node: Syntax.SyntaxNode, shell: Shell, stdin: string): string {
  spend(shell, 0.2);
  switch (node.type) {
    case 'Script':
      return within(node.source ?? source, () => {
        const output = children(node, shell, stdin);
        checkSyntax(node);
        return output;
      });
    case 'Command':
      return command(node, shell, stdin);
    case 'Pipeline':
      if (node.commands.length === 1) return walk(node.commands[0]!, shell, stdin);
      return node.commands.reduce((input, stage) => walk(stage, subshell(shell), input), stdin);
    case 'Subshell':
      return walk(node.body, subshell(shell), stdin);
    case 'Redirected':
      return redirected(node.redirects, shell, stdin, (input) => walk(node.command, shell, input));
    case 'Function':
      define(node, shell);
      return '';
    case 'For':
    case 'Select': {
      const items = node.wordlist ? argsOf(node.wordlist, shell) : (shell.variables['@'] ?? []);
      return (items.length > 0 ? items : [{ text: UNKNOWN }])
        .map((item) => {
          shell.variables[node.name.value] = [item];
          return walk(node.body, shell, stdin);
        })
        .join('');
    }
    case 'If':
      return branches(node, shell, stdin);
    case 'TestUnary':
      trust(node.operand.text, shell);
      return children(node, shell, stdin);
    case 'While': {
      const isReading = /\bread\b/.test(source.slice(node.clause.pos, node.clause.end));
      const lines = isReading ? stdin.trimEnd().split('\n') : [stdin];
      return lines.map((line) => children(node, shell, line)).join('');
    }
    case 'CommandExpansion':
    case 'ProcessSubstitution':
      substitute(node, shell);
      return '';
    default:
      return children(node, shell, stdin);
  }
}

/** In steps. The parser reads the text again for each level of nesting, and for each open heredoc. */
function costOfParsing(script: string): number {
  let [depth, deepest, heredocs] = [0, 0, 0];
  for (const [mark] of script.matchAll(/[$<>]\(|\$\{|[)}]|<</g)) {
    if (mark === '<<') heredocs++;
    else depth = Math.max(0, depth + (mark.length === 2 ? 1 : -1));
    deepest = Math.max(deepest, depth);
  }
  return (script.length * (2 + deepest ** 2 / 4)) / 100 + heredocs ** 2 / 200;
}

export function checkBash(script: string, shell: Shell, stdin = UNKNOWN): string {
  spend(shell, costOfParsing(script));
  return nested(shell, () => within(script, () => walk(parse(script), shell, stdin)));
}
