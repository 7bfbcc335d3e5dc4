// Turns the parser's words into arguments, as Bash would: braces, tildes, variables, substitutions and splitting.
import { joined, UNKNOWN, UNSET, withoutSpan } from './args';
import type { Arg } from './args';
import { HOME } from './paths';
import { spend } from './shell';
import type { Shell } from './shell';
import { parse } from './vendor/unbash.js';
import type { Command, ParameterExpansionPart, SyntaxNode, Word, WordPart } from './vendor/unbash.js';

/** Checks the commands in a substitution, and returns what they would print. */
export type Substitute = (node: SyntaxNode, shell: Shell) => string;

function variable(name: string, shell: Shell): Arg[] | undefined {
  if (name === 'PWD') return [{ text: shell.cwd }];
  if (name === '0') return [{ text: 'sh' }];
  if (/^\d+$/.test(name)) {
    const arg = shell.variables['@']?.[Number(name) - 1];
    return arg && [arg];
  }
  return shell.variables[name === '*' ? '@' : name];
}

const unset = (shell: Shell): Arg[] => [{ text: shell.isStrict ? UNKNOWN : UNSET }];

function parameter(part: ParameterExpansionPart, shell: Shell, substitute: Substitute): Arg[] {
  const { operation, index, prefix } = part;
  let values = variable(part.parameter, shell);
  if (index && !/^[@*]$/.test(index.text)) {
    const at = Number(expandText(index, shell, substitute));
    values = values && [values.at(Number.isNaN(at) ? Infinity : at) ?? { text: UNKNOWN }];
  }
  if (!prefix && !operation) return values ?? unset(shell);
  if (operation?.type === 'Default') {
    const operand = [{ text: expandText(operation.operand, shell, substitute) }];
    const isSet = values !== undefined && !['', UNSET].includes(joined(values));
    if (operation.operator.endsWith('?') && !isSet) shell.variables[part.parameter] = [{ text: UNKNOWN }];
    if (operation.operator.endsWith('+')) return isSet ? operand : [];
    if (isSet) return values!;
    if (operation.operator.endsWith('=')) shell.variables[part.parameter] = operand;
    return operation.operator.endsWith('?') ? [{ text: UNKNOWN }] : operand;
  }
  if (operation?.type === 'Remove' && values && /^%%?\/$/.test(operation.operator + operation.operand.text))
    return values.map((value) => ({ ...value, text: value.text.replace(/\/$/, '') }));
  if (operation) substitute(operation, shell);
  return [{ text: UNKNOWN }];
}

function valuesOf(part: WordPart, shell: Shell, substitute: Substitute): Arg[] {
  if (part.type === 'SimpleExpansion') return variable(part.text.slice(1), shell) ?? unset(shell);
  if (part.type === 'ParameterExpansion') return parameter(part, shell, substitute);
  const output = substitute(part, shell);
  if (part.type === 'CommandExpansion') return [{ text: output.trimEnd() }];
  if (part.type !== 'ProcessSubstitution') return [{ text: UNKNOWN }];
  const path = `/dev/fd/${63 + shell.check.files.size}`;
  shell.check.files.set(path, output);
  return [{ text: path }];
}

function tilde(text: string, shell: Shell): string {
  return text.replace(/^~([\w.+-]*)(?=\/|$)/, (_, user: string) => {
    if (user === '+') return shell.cwd;
    if (user === '') return joined(shell.variables.HOME ?? []);
    return user === '-' ? joined(shell.variables.OLDPWD ?? []) : HOME;
  });
}

function fields(parts: readonly WordPart[], shell: Shell, substitute: Substitute, isSplit: boolean): Arg[] {
  const args: Arg[] = [];
  let open: Arg | undefined;
  function append(text: string, isGlob = false): void {
    spend(shell, 0.1 + text.length / 100);
    if (!open) args.push((open = { text: '' }));
    open.text += text;
    open.isGlob ||= isGlob;
  }
  function add(part: WordPart, isQuoted: boolean): void {
    switch (part.type) {
      case 'Literal':
        return append(part === parts[0] && part.text.startsWith('~') ? tilde(part.value, shell) : part.value);
      case 'SingleQuoted':
      case 'AnsiCQuoted':
        return append(part.value);
      case 'DoubleQuoted':
      case 'LocaleString':
        if (part.parts.length === 0) append('');
        return part.parts.forEach((child) => add(child, true));
      case 'Glob':
        substitute(part, shell);
        return append(part.text, true);
      case 'ExtendedGlob':
        substitute(part, shell);
        return append(part.operator === '!' ? '*' : UNKNOWN, true);
    }
    for (const [at, value] of valuesOf(part, shell, substitute).entries()) {
      if (at > 0) open = undefined;
      if (isQuoted) append(value.text, value.isGlob);
      else
        for (const [index, piece] of value.text.split(/\s+/).entries()) {
          if (index > 0) open = undefined;
          if (piece) append(piece, /[*?[]/.test(piece));
        }
    }
  }
  for (const part of parts) add(part, !isSplit);
  return args;
}

const partsOf = (word: Word): readonly WordPart[] =>
  word.parts ?? [{ type: 'Literal', pos: word.pos, end: word.end, text: word.text, value: word.value }];

/** The choices in `{a,b{c,d}}`. A range such as `{1..9}` has none. */
function choicesOf(braces: string): string[] {
  const choices = [''];
  let depth = 0;
  for (const [token] of braces.slice(1, -1).matchAll(/\\.|'[^']*'|"[^"]*"|[^]/g)) {
    depth += Number(token === '{') - Number(token === '}');
    if (token === ',' && depth === 0) choices.push('');
    else choices[choices.length - 1] += token;
  }
  return choices.length > 1 ? choices : [UNKNOWN];
}

export function expand(word: Word, shell: Shell, substitute: Substitute): Arg[] {
  const parts = partsOf(word);
  const at = parts.findIndex(({ type }) => type === 'BraceExpansion');
  if (at >= 0) {
    const texts = parts.map(({ text }) => text);
    return choicesOf(texts[at]!).flatMap((choice) => {
      const source = texts.with(at, choice).join('');
      spend(shell, 1 + source.length / 10);
      const { args } = parse(`: ${source}`).commands[0]!.command as Command;
      return args.flatMap((arg) => expand(arg as Word, shell, substitute)).map(withoutSpan);
    });
  }
  const args = fields(parts, shell, substitute, true);
  const isSpelledOut = args.length === 1 && args[0]!.text === word.value;
  return isSpelledOut ? [{ ...args[0]!, span: [word.pos, word.end] }] : args;
}

/** A word as one text, as in an assignment or a here-string. */
export const expandText = (word: Word, shell: Shell, substitute: Substitute): string =>
  expandParts(partsOf(word), shell, substitute);

export const expandParts = (parts: readonly WordPart[], shell: Shell, substitute: Substitute): string =>
  joined(fields(parts, shell, substitute, false));
