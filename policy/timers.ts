/** Node fires a timer that is set for longer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export const timerDelay = (ms: number): number => Math.min(Math.max(ms, 0), MAX_TIMER_MS);
