import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';

let round: Promise<unknown> | undefined;

/**
 * Resolves once the event loop has read all that has come. Requests that wait for this go through each later step
 * together, while its code is still in the processor's cache.
 */
export const endOfRound = (): Promise<unknown> =>
  (round ??= nextTurnOfLoop().then(() => (round = undefined)));
