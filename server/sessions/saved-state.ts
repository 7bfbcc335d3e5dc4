import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { stateKey } from '../../sandbox/chain/state.ts';
import type { StateEntry } from '../../sandbox/chain/world.ts';

const charsOf = (entry: StateEntry): number =>
  stateKey(entry).length + JSON.stringify(entry.value ?? null).length;

/** The server's copy of a session's `$.state`, which outlives any worker. */
export class SavedState {
  readonly #entries = new Map<string, { entry: StateEntry; chars: number }>();
  readonly #charsByMod = new Map<string, number>();

  get entries(): StateEntry[] {
    return [...this.#entries.values()].map(({ entry }) => entry);
  }

  get chars(): number {
    return this.#charsByMod.values().reduce((sum, chars) => sum + chars, 0);
  }

  /** Throws if the mod's state would be over its limit. */
  growthBy(entry: StateEntry): number {
    const growth = charsOf(entry) - (this.#entries.get(stateKey(entry))?.chars ?? 0);
    if ((this.#charsByMod.get(entry.plugin) ?? 0) + growth > LIMITS.stateChars)
      throw new ModhostError('LIMIT_EXCEEDED', `State is limited to ${LIMITS.stateChars} characters a mod.`);
    return growth;
  }

  set(entry: StateEntry): void {
    const [key, chars] = [stateKey(entry), charsOf(entry)];
    const others = (this.#charsByMod.get(entry.plugin) ?? 0) - (this.#entries.get(key)?.chars ?? 0);
    this.#charsByMod.set(entry.plugin, others + chars);
    this.#entries.set(key, { entry, chars });
  }
}
