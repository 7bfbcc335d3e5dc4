import { setImmediate, setTimeout } from 'node:timers/promises';
import { isEveryIsolateIdle } from '../isolate/turns.ts';

/** Resolves once all that can run without time passing has run, or `shouldStop` says to wait no more. */
export async function untilQuiet(isBusy: () => boolean, shouldStop: () => boolean): Promise<void> {
  // Twice in a row, since the host takes a moment between one isolate's turn and the next.
  for (let quietRounds = 0; quietRounds < 2 && !shouldStop();) {
    const isQuiet = isEveryIsolateIdle() && !isBusy();
    quietRounds = isQuiet ? quietRounds + 1 : 0;
    await (isQuiet ? setImmediate() : setTimeout(1));
  }
}
