import { LRUCache } from 'lru-cache';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { Dispatch } from './dispatch.ts';

/** A session's dispatches: all that are open, and for a while those that have ended. */
export class Dispatches {
  readonly open = new Map<string, Dispatch>();
  readonly #openByKey = new Map<string, Dispatch>();
  readonly #ended = new LRUCache<string, Dispatch>({
    ttl: LIMITS.finalStepMs,
    maxSize: LIMITS.finalStepChars,
  });

  /** `key` is the client's Idempotency-Key. */
  add(dispatch: Dispatch, key: string | undefined): void {
    this.open.set(dispatch.id, dispatch);
    if (key !== undefined) this.#openByKey.set(key, dispatch);
    void dispatch.ended.then((ending) => {
      const size = Math.min(
        JSON.stringify([
          ending,
          dispatch.raising,
          dispatch.reached.filter((input) => input !== dispatch.raising.input),
        ]).length + 1000,
        LIMITS.finalStepChars / 4,
      );
      this.open.delete(dispatch.id);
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
    const dispatch = this.open.get(id) ?? this.#ended.get(id);
    if (dispatch?.id !== id)
      throw new ModhostError('GONE', 'There is no such dispatch in this session, or it ended too long ago.');
    return dispatch;
  }

  forgetStale(): void {
    this.#ended.purgeStale();
    for (const dispatch of this.open.values()) {
      if (Date.now() - dispatch.askedAt > LIMITS.dispatchIdleMs)
        dispatch.abort(`The client left it alone for ${LIMITS.dispatchIdleMs} ms.`);
    }
  }
}
