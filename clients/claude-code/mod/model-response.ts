import type { Data } from '../../../policy/shapes.ts';

/** The model's response, read for the remote mods. It can still be delivered whole if they are lost. */
export class ModelResponse {
  readonly #source: AsyncGenerator<unknown, unknown>;
  /** Every read so far, finished or not. */
  readonly #reads: Promise<IteratorResult<unknown, unknown>>[] = [];

  constructor(source: unknown) {
    this.#source = source as AsyncGenerator<Data>;
  }

  /** Leaving this early does not close the response. */
  async *from(start: number): AsyncGenerator<unknown, unknown> {
    for (let at = 0; ; at++) {
      const { done, value } = await (this.#reads[at] ??= this.#source.next());
      if (done) return value;
      if (at >= start) yield value;
    }
  }
}
