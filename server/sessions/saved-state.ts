import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { stateKey } from '../../sandbox/chain/state.ts';
import type { StateEntry } from '../../sandbox/chain/world.ts';

/** The server's copy of a session's `$.state`, which outlives any worker. */
export class SavedState {
  readonly #entries = new Map<string, { entry: StateEntry; chars: number }>();
  readonly #charsByMod = new Map<string, number>();

  get entries(): StateEntry[] {
    return [...this.#entries.values()].map(({ entry }) => entry);
  }

  save(entry: StateEntry): void {
    const key = stateKey(entry);
    const chars = key.length + JSON.stringify(entry.value ?? null).length;
    const total = (this.#charsByMod.get(entry.plugin) ?? 0) - (this.#entries.get(key)?.chars ?? 0) + chars;
    if (total > LIMITS.stateChars)
      throw new ModhostError('LIMIT_EXCEEDED', `State is limited to ${LIMITS.stateChars} characters a mod.`);
    this.#charsByMod.set(entry.plugin, total);
    this.#entries.set(key, { entry, chars });
  }
}
