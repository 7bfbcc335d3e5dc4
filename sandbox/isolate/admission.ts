// isolated-vm keeps a thread for each core and one more, and starts a new thread for every turn beyond those.
// Waiting for one of its own is far cheaper, unless they are all in long turns.
import { availableParallelism } from 'node:os';

const THREADS = availableParallelism() + 1;
/** A turn that has run for this long no longer holds others up. */
const SHORT_MS = 2;

const recent = new Set<{ beganAt: number }>();
let waiting: ((leave: () => void) => void)[] = [];
let nextWaiting = 0;
let timer: NodeJS.Timeout | undefined;

function enter(): () => void {
  const turn = { beganAt: performance.now() };
  recent.add(turn);
  return () => {
    if (recent.delete(turn)) admitWaiting();
  };
}

function admitWaiting(): void {
  while (recent.size < THREADS && nextWaiting < waiting.length) waiting[nextWaiting++]?.(enter());
  if (nextWaiting > waiting.length / 2) [waiting, nextWaiting] = [waiting.slice(nextWaiting), 0];
  // After the poll, so that a turn which has ended unseen is not taken for a long one.
  if (waiting.length > 0) timer ??= setTimeout(() => setImmediate(passOverLongTurns), SHORT_MS);
}

function passOverLongTurns(): void {
  timer = undefined;
  const longAgo = performance.now() - SHORT_MS;
  for (const turn of recent) if (turn.beganAt <= longAgo) recent.delete(turn);
  admitWaiting();
}

/** Resolves, when a turn may start, to what must be called as it ends. */
export function admitTurn(): Promise<() => void> {
  return new Promise((admit) => {
    waiting.push(admit);
    admitWaiting();
  });
}
