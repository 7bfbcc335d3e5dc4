import { type Message, stop } from 'esbuild';
import { messageOf } from '../../policy/errors.ts';
import { asData } from '../../policy/shapes.ts';
import type { Finding } from '../bundle.ts';

/** Ends the reading of a mod at a fault in it. */
export class Refusal extends Error {
  readonly finding: Finding;

  constructor(finding: Finding) {
    super(finding.message);
    this.finding = finding;
  }
}

/** Any other error is put down to `file`, the one that was being read. */
export function findingOf(error: unknown, file: string): Finding {
  if (error instanceof Refusal) return error.finding;
  const isOverflow = error instanceof RangeError && error.message.includes('call stack');
  return {
    file,
    message: isOverflow ? 'the code is nested too deeply' : `cannot be compiled: ${messageOf(error)}`,
  };
}

/** What esbuild says is wrong with its input. Throws if esbuild's process died instead. */
export function firstMessageOf(error: unknown): Message {
  const [message] = (asData(error).errors ?? []) as Message[];
  if (message) return message;
  // Only after this does the next call start a new one.
  void stop();
  throw new Error(
    `esbuild gave up, as it does on code that is too large or too deeply nested (${messageOf(error)})`,
  );
}

/** From 1, and in characters, where esbuild counts bytes from 0. */
export function placeOf({ location }: Message): { line?: number; column?: number } {
  if (!location) return {};
  const before = Buffer.from(location.lineText).subarray(0, location.column).toString();
  return { line: location.line, column: before.length + 1 };
}
