import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { GuestRequest } from '../messages.ts';
import { ask, cancel, log, describeError, reportError } from './port.ts';

export interface Timer {
  cancel(): void;
}

let active = 0;

async function fire(callback: () => unknown): Promise<void> {
  try {
    await callback();
  } catch (error) {
    reportError(error);
  }
}

/** Calls back each time the host answers a wait. A wait that is refused ends the timer. */
export function startTimer(wait: GuestRequest, repeats: boolean, callback: () => unknown): Timer {
  if (active >= LIMITS.timersPerMod) {
    throw new ModhostError('LIMIT_EXCEEDED', `the mod is at the limit of ${LIMITS.timersPerMod} timers`);
  }
  let pending = 0;
  let isLive = true;
  const end = (): void => {
    if (isLive) active--;
    isLive = false;
    cancel(pending);
  };
  const arm = (): void => {
    const { id, reply } = ask(wait);
    pending = id;
    reply.then(ring, (error: unknown) => {
      end();
      log('warn', `A timer ended: ${describeError(error).message}`);
    });
  };
  const ring = (): void => {
    if (!isLive) return;
    if (!repeats) end();
    void fire(callback);
    if (isLive) arm();
  };
  active++;
  arm();
  return Object.freeze({ cancel: end });
}

const timers = new Map<unknown, Timer>();
let lastId = 0;

const setter =
  (repeats: boolean) =>
  (callback: unknown, delay?: unknown, ...args: unknown[]): number => {
    if (typeof callback !== 'function') throw new TypeError('The callback must be a function');
    const id = ++lastId;
    const timer = startTimer({ type: 'timer', ms: Math.max(Number(delay) || 0, 0) }, repeats, () => {
      if (!repeats) timers.delete(id);
      return callback(...args);
    });
    timers.set(id, timer);
    return id;
  };

function clear(id: unknown): void {
  timers.get(id)?.cancel();
  timers.delete(id);
}

export const TIMER_GLOBALS = {
  setTimeout: setter(false),
  setInterval: setter(true),
  clearTimeout: clear,
  clearInterval: clear,
};
