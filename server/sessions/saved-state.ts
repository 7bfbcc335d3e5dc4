import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { stateKey } from '../../sandbox/chain/state.ts';
import type { StateEntry } from '../../sandbox/chain/world.ts';
import type { Allowance } from '../tenants/allowance.ts';
import { Reservation } from '../tenants/reservation.ts';
import { weigh } from './weight.ts';

const charsOf = (entry: StateEntry): number =>
  stateKey(entry).length + JSON.stringify(entry.value ?? null).length;

/** The server's copy of a session's `$.state`, which outlives any worker. */
export class SavedState {
  /** What it weighs. */
  bytes = 0;
  readonly #entries = new Map<string, { entry: StateEntry; chars: number; bytes: number }>();
  readonly #charsByMod = new Map<string, number>();
  readonly #allowance: Allowance;
  readonly #reservation: Reservation;

  constructor(allowance: Allowance) {
    this.#allowance = allowance;
    this.#reservation = new Reservation(allowance, 'sessions');
  }

  get entries(): StateEntry[] {
    return [...this.#entries.values()].map(({ entry }) => entry);
  }

  /** Throws if the mod's state would be over its limit, or the tenant's memory over its quota. */
  growthBy(entry: StateEntry): number {
    const known = this.#entries.get(stateKey(entry));
    const growth = charsOf(entry) - (known?.chars ?? 0);
    if ((this.#charsByMod.get(entry.plugin) ?? 0) + growth > LIMITS.stateChars)
      throw new ModhostError('LIMIT_EXCEEDED', `State is limited to ${LIMITS.stateChars} characters a mod.`);
    const moreBytes = weigh(entry) - (known?.bytes ?? 0);
    if (moreBytes > 0) this.#allowance.requireMemory('sessions', moreBytes);
    return growth;
  }

  set(entry: StateEntry): void {
    const [key, chars, bytes] = [stateKey(entry), charsOf(entry), weigh(entry)];
    const known = this.#entries.get(key) ?? { chars: 0, bytes: 0 };
    const others = (this.#charsByMod.get(entry.plugin) ?? 0) - known.chars;
    this.#charsByMod.set(entry.plugin, others + chars);
    this.#entries.set(key, { entry, chars, bytes });
    this.bytes += bytes - known.bytes;
    this.#reservation.count(bytes - known.bytes);
  }

  /** Its session has stopped. */
  release(): void {
    this.#reservation.release();
  }
}
