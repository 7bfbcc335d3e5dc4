// Claude Code, as the generated hooks module hands it to the bridge.
import type { Data } from '../../../policy/shapes.ts';

/** Makes a call on `$`, such as `call('fs.read', path)`. */
export type Call = <T = unknown>(method: string, ...args: unknown[]) => T;

/** One event, as a hook of the bridge has it. */
export interface Hook {
  event: string;
  e: Data;
  /** A promise, or on a stream an async generator. */
  next: (input: Data) => unknown;
  signal: AbortSignal;
  /** The plugin that raised it, or `engine`. */
  origin: string;
}

export const NEVER = new AbortController().signal;
