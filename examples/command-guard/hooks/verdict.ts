import { Refusal, UNKNOWN } from './args';
import { checkBash } from './bash';
import { fromWindows } from './paths';
import { checkPowerShell } from './powershell';
import { newShell, TOO_COMPLEX } from './shell';
import type { Check } from './shell';

export type Verdict = { refusal: string } | { refusal?: undefined; command: string };

/** Why a command must not run, or else the command to run in its place. `cwd` is the folder that it starts in. */
export function verdictOn(command: string, language: 'bash' | 'powershell', cwd = UNKNOWN): Verdict {
  const check: Check = {
    command,
    steps: 0,
    edits: new Map(),
    files: new Map(),
    bash: checkBash,
    powershell: checkPowerShell,
  };
  try {
    check[language](command, newShell(check, fromWindows(cwd)));
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    // The stack overflows on thousands of chained operators.
    if (error instanceof RangeError) return { refusal: TOO_COMPLEX };
    throw error;
  }
  let rewritten = '';
  let copiedTo = 0;
  for (const [start, { end, text }] of [...check.edits].sort(([a], [b]) => a - b)) {
    rewritten += command.slice(copiedTo, start) + text;
    copiedTo = end;
  }
  return { command: rewritten + command.slice(copiedTo) };
}
