import { sourceOf } from './closures.ts';

export function hash(seed: number, text: string): number {
  let sum = seed;
  for (let at = 0; at < text.length; at++) sum = Math.imul(sum ^ text.charCodeAt(at), 16_777_619);
  return Math.imul(sum ^ (sum >>> 15), 16_777_619) >>> 2;
}

/**
 * The objects that a load made, under ids that the next load gives again. An object's id comes from the path to it,
 * and a function's from its source, so that what a load leaves to chance shifts few of them.
 */
export class Baseline {
  readonly #values: WeakKey[] = [];
  readonly #seeds: number[] = [];

  add(value: WeakKey, seed: number): void {
    this.#values.push(value);
    this.#seeds.push(seed);
  }

  /** Worked out only now, since most isolates are never saved. */
  byId(): Map<number, WeakKey> {
    const byId = new Map<number, WeakKey>();
    const repeats = new Map<number, number>();
    for (const [at, value] of this.#values.entries()) {
      const seed = this.#seeds[at] as number;
      const first = typeof value === 'function' ? hash(seed, sourceOf(value)) : seed;
      const repeat = repeats.get(first) ?? 0;
      repeats.set(first, repeat + 1);
      byId.set(first + repeat * 2 ** 30, value);
    }
    return byId;
  }
}
