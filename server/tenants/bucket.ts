/** A rate: it holds one period's worth, and fills again steadily. */
export class Bucket {
  readonly #periodMs: number;
  #spent = 0;
  #at = performance.now();

  constructor(periodMs: number) {
    this.#periodMs = periodMs;
  }

  spent(limit: number): number {
    const now = performance.now();
    this.#spent = Math.max(0, this.#spent - ((now - this.#at) / this.#periodMs) * limit);
    this.#at = now;
    return this.#spent;
  }

  take(amount: number, limit: number): boolean {
    if (this.spent(limit) + amount > limit) return false;
    this.#spent += amount;
    return true;
  }

  /** For what is already used. The debt stops at one more period's worth. */
  charge(amount: number, limit: number): void {
    this.#spent = Math.min(this.spent(limit) + amount, 2 * limit);
  }
}
