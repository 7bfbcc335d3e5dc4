export const MAX_TIMER_MS = 2 ** 31 - 1;

/** A `setTimeout` that a delay too long for Node does not make fire at once. */
export const after = (ms: number, callback: () => void): NodeJS.Timeout =>
  setTimeout(callback, Math.min(Math.max(ms, 0), MAX_TIMER_MS));

/**
 * A task's own time. It runs during the task's turns, whatever else is outstanding. Between turns it runs
 * unless the task is waiting on the host: for `next`, for a `$` call, or for its place in the queue.
 */
export class OwnClock {
  readonly #budgetMs: number;
  /** A wall-clock bound that no wait puts off. */
  readonly #deadline: number;
  readonly #onSpent: () => void;
  #spentMs = 0;
  #allowedMs: number;
  #runningSince: number | undefined;
  #waits = 0;
  #isInTurn = false;
  #isStopped = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(budgetMs: number, deadline: number, onSpent: () => void) {
    this.#budgetMs = this.#allowedMs = budgetMs;
    this.#deadline = deadline;
    this.#onSpent = onSpent;
  }

  get spentMs(): number {
    return this.#spentMs + (this.#runningSince === undefined ? 0 : performance.now() - this.#runningSince);
  }

  get remainingMs(): number {
    return Math.max(0, Math.min(this.#allowedMs - this.spentMs, this.#deadline - performance.now()));
  }

  /** Gives the whole budget again. */
  refill(): void {
    this.#allowedMs = this.spentMs + this.#budgetMs;
  }

  beginWait(): void {
    this.#waits++;
    this.#update();
  }

  endWait(): void {
    this.#waits--;
    this.#update();
  }

  setInTurn(isInTurn: boolean): void {
    this.#isInTurn = isInTurn;
    this.#update();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    this.#update();
  }

  #update(): void {
    const isRunning = !this.#isStopped && (this.#isInTurn || this.#waits === 0);
    this.#spentMs = this.spentMs;
    this.#runningSince = isRunning ? performance.now() : undefined;
    // One timer serves many pauses: it can only be early, and then it is set again.
    if (this.#timer || this.#isStopped || (!isRunning && this.#deadline === Infinity)) return;
    this.#timer = after(Math.ceil(this.remainingMs), () => setImmediate(() => this.#check()));
  }

  // Runs after the event loop has polled, so that an answer which arrived in time is seen first.
  #check(): void {
    this.#timer = undefined;
    if (this.#isStopped) return;
    if (this.remainingMs > 0) this.#update();
    else this.#onSpent();
  }
}
