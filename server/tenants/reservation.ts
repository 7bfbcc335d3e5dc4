import type { Account, Allowance } from './allowance.ts';

/** What one request, reply or dispatch has of its tenant's `heldBytes`. Once released, it counts nothing more. */
export class Reservation {
  readonly #account: Account;
  #allowance: Allowance | undefined;
  #bytes = 0;

  constructor(allowance: Allowance, account: Account) {
    this.#allowance = allowance;
    this.#account = account;
  }

  /** Counts bytes in, or throws. */
  grow(bytes: number): void {
    this.#allowance?.requireMemory(this.#account, bytes);
    this.count(bytes);
  }

  /** For what cannot be refused. A negative amount counts out. */
  count(bytes: number): void {
    if (!this.#allowance) return;
    this.#allowance.held[this.#account] += bytes;
    this.#bytes += bytes;
  }

  clear(): void {
    this.count(-this.#bytes);
  }

  release(): void {
    this.clear();
    this.#allowance = undefined;
  }
}
