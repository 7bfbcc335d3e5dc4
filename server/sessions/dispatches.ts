import { LRUCache } from 'lru-cache';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { BusyMap } from '../../sandbox/busy-map.ts';
import type { Dispatch } from './dispatch.ts';

const charsOf = ({ ending, raising, reached }: Dispatch): number =>
  JSON.stringify([ending, raising, reached.filter((input) => input !== raising.input)]).length + 1000;

/** A session's dispatches: all that are open, and for a while those that have ended. */
export class Dispatches {
  readonly open = new BusyMap<string, Dispatch>();
  readonly #openByKey = new Map<string, Dispatch>();
  readonly #ended = new LRUCache<string, Dispatch>({
    ttl: LIMITS.finalStepMs,
    maxSize: LIMITS.finalStepChars,
  });

  #briefly: Dispatch[] = [];
  #briefCount = 0;

  /** Measures them, which takes time. */
  get chars(): number {
    const all = new Set([...this.open.values(), ...this.#ended.values(), ...this.#briefly]);
    return all.values().reduce((sum, dispatch) => sum + charsOf(dispatch), 0);
  }

  /** `key` is the client's Idempotency-Key. */
  add(dispatch: Dispatch, key: string | undefined): void {
    this.open.set(dispatch.id, dispatch);
    if (key !== undefined) this.#openByKey.set(key, dispatch);
    void dispatch.ended.then(() => {
      this.open.delete(dispatch.id);
      // Nobody has its id yet, and whoever is told it is told the ending too. So nobody needs to ask again.
      if (key === undefined && !dispatch.wasPending) {
        this.#briefly[this.#briefCount++ % LIMITS.briefDispatches] = dispatch;
        return;
      }
      const size = Math.min(charsOf(dispatch), LIMITS.finalStepChars / 4);
      this.#ended.set(dispatch.id, dispatch, { size });
      if (key === undefined) return;
      this.#openByKey.delete(key);
      this.#ended.set(`key ${key}`, dispatch, { size });
    });
  }

  withKey(key: string): Dispatch | undefined {
    return this.#openByKey.get(key) ?? this.#ended.get(`key ${key}`);
  }

  get(id: string): Dispatch {
    const dispatch =
      this.open.get(id) ?? this.#ended.get(id) ?? this.#briefly.find((brief) => brief.id === id);
    if (dispatch?.id !== id)
      throw new ModhostError('GONE', 'There is no such dispatch in this session, or it ended too long ago.');
    return dispatch;
  }

  forgetStale(): void {
    this.#ended.purgeStale();
    if (this.#briefly.every(({ askedAt }) => Date.now() - askedAt > LIMITS.finalStepMs))
      [this.#briefly, this.#briefCount] = [[], 0];
    for (const dispatch of this.open.values()) {
      if (Date.now() - dispatch.askedAt > LIMITS.dispatchIdleMs)
        dispatch.abort(`The client left it alone for ${LIMITS.dispatchIdleMs} ms.`);
    }
  }
}
