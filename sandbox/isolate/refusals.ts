import { type ErrorBody, ModhostError, toErrorBody } from '../../policy/errors.ts';

const REMEMBERED_CALLS = 64;

export interface SavedRefusals {
  dependsOnGrants: boolean;
  wasStartRefused: boolean;
  untilRestart?: ErrorBody;
  byCall: [string, ErrorBody][];
}

const revived = ({ code, message }: ErrorBody): ModhostError => new ModhostError(code, message);

/** The refusals that may live on in one isolate's variables. A new isolate starts with none. */
export class Refusals {
  /** A change of the mod's grants or withheld needs must start it again. */
  dependsOnGrants = false;
  /** A grant or a limit kept the mod's `session.start` from doing all that it meant to. */
  wasStartRefused = false;
  readonly #byCall = new Map<string, ModhostError>();
  #untilRestart: ModhostError | undefined;

  /** One that holds against all of the mod's guards. */
  get lasting(): ModhostError | undefined {
    return this.#untilRestart ?? (this.#byCall.size > 0 ? this.#byCall.values().next().value : undefined);
  }

  get isLasting(): boolean {
    return this.lasting !== undefined;
  }

  /** With `call`, it holds only until that call is served. */
  keep(refusal: ModhostError, call?: string): void {
    if (call !== undefined && this.#byCall.size < REMEMBERED_CALLS) this.#byCall.set(call, refusal);
    else this.#untilRestart ??= refusal;
  }

  /** They go wherever the mod's variables do. */
  save(): SavedRefusals {
    return {
      dependsOnGrants: this.dependsOnGrants,
      wasStartRefused: this.wasStartRefused,
      untilRestart: this.#untilRestart && toErrorBody(this.#untilRestart),
      byCall: [...this.#byCall].map(([call, refusal]) => [call, toErrorBody(refusal)]),
    };
  }

  restore({ dependsOnGrants, wasStartRefused, untilRestart, byCall }: SavedRefusals): void {
    this.dependsOnGrants ||= dependsOnGrants;
    this.wasStartRefused ||= wasStartRefused;
    if (untilRestart) this.keep(revived(untilRestart));
    for (const [call, refusal] of byCall) this.keep(revived(refusal), call);
  }

  noteServed(call: string): void {
    this.#byCall.delete(call);
  }
}
