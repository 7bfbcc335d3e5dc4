// What a check knows about the shell at one point of a command.
import { Refusal, UNKNOWN } from './args';
import type { Arg } from './args';
import { HOME } from './paths';

/** In steps, of which a command or 100 characters is one. Loops and variables can multiply a short command. */
const MAX_STEPS = 100_000;
const MAX_DEPTH = 40;
export const TOO_COMPLEX = 'it is too long or too deeply nested to check. Split it into smaller commands';

export interface Check {
  command: string;
  steps: number;
  /** Replacements in the command, by where they start. */
  edits: Map<number, { end: number; text: string }>;
  /** What the command has written to files so far, in case it goes on to run one. */
  files: Map<string, string>;
  /** Each checks a script, and returns what that would print. */
  bash(script: string, shell: Shell, stdin?: string): string;
  powershell(script: string, shell: Shell): string;
}

export interface Shell {
  check: Check;
  depth: number;
  cwd: string;
  /** A variable holds a list, so that arrays and `$@` are variables too. */
  variables: Record<string, Arg[] | undefined>;
  /** Functions and aliases. Each returns what it would print. */
  functions: Record<string, ((args: Arg[], shell: Shell, stdin: string) => string) | undefined>;
  /** Whether variables that the command does not set are taken to have values, as after `set -u`. */
  isStrict: boolean;
}

export function newShell(check: Check, cwd: string): Shell {
  const known = { HOME, USERPROFILE: HOME, USER: '~', LOGNAME: '~', SHELL: 'sh', BASH: 'bash', IFS: ' ' };
  const variables = Object.create(null);
  for (const [name, text] of Object.entries({ ...known, OLDPWD: UNKNOWN })) variables[name] = [{ text }];
  return { check, depth: 0, cwd, variables, functions: Object.create(null), isStrict: false };
}

export function spend({ check, depth }: Shell, steps: number): void {
  check.steps += steps;
  if (check.steps > MAX_STEPS || depth > MAX_DEPTH) throw new Refusal(TOO_COMPLEX);
}

/** A child shell, whose changes do not reach its parent. */
export const subshell = (shell: Shell, cwd = shell.cwd): Shell => ({
  ...shell,
  cwd,
  depth: shell.depth + 1,
  variables: Object.create(shell.variables),
  functions: Object.create(shell.functions),
});

/** Checks something that runs in this same shell, one level deeper. */
export function nested(shell: Shell, run: () => string): string {
  shell.depth++;
  spend(shell, 1);
  const output = run();
  shell.depth--;
  return output;
}
