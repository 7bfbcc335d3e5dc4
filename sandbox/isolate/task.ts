import { blinds } from '../../policy/blinding.ts';
import type { ModhostError } from '../../policy/errors.ts';
import type { FailureKind } from '../../policy/failures.ts';
import { OwnClock } from './clock.ts';

export interface Place {
  file?: string;
  line?: number;
  stack?: string;
}

export class TaskFailure extends Error {
  readonly kind: FailureKind;
  /** Where in the mod's own source. */
  readonly place: Place;

  constructor(kind: FailureKind, message: string, place: Place = {}) {
    super(message);
    this.kind = kind;
    this.place = place;
  }
}

/** An error that came out of a mod's code, so its message may quote anything that the code was given. */
export class Thrown extends TaskFailure {}

export interface TaskLimits {
  budgetMs: number;
  /** On the clock of `performance.now()`. */
  deadline?: number;
}

let lastId = 0;

/** Task ids rise across the whole process, so they also tell what began before what. */
export const nextTaskId = (): number => lastId + 1;

/** One piece of work in an isolate, as the host sees it. It settles once. */
export class Task<Owner = unknown> {
  readonly id = ++lastId;
  /** Absent for work that serves no event, such as loading. */
  readonly owner: Owner | undefined;
  readonly clock: OwnClock;
  readonly result: Promise<unknown>;
  isOpen = true;
  /** Until then none of its code has run, so it can be given to another isolate. */
  hasStarted = false;
  /** Whether a grant or a limit stopped one of its requests. */
  wasRefused = false;
  /** The first refusal of one of its own calls or timers, or the first that blinds it. */
  refusal: ModhostError | undefined;
  isLone = false;
  /** The first result that it got from `next`, if it `isLone`. */
  given: { value: unknown } | undefined;
  /** The hooks that matched, if the guest had to say. */
  matched: number[] | undefined;
  /** The requests of the streams that end with it. */
  readonly streams: number[] = [];
  readonly #ending = Promise.withResolvers<unknown>();
  readonly #onEnd: (isCutShort: boolean) => void;

  constructor(
    owner: Owner | undefined,
    { budgetMs, deadline = Infinity }: TaskLimits,
    onEnd: (isCutShort: boolean) => void,
  ) {
    this.owner = owner;
    this.result = this.#ending.promise;
    this.#onEnd = onEnd;
    const limit =
      deadline === Infinity ? `its ${budgetMs} ms budget` : 'the time that all hooks of this event share';
    this.clock = new OwnClock(budgetMs, deadline, () =>
      this.cut(new TaskFailure('timeout', `it ran past ${limit}`)),
    );
  }

  noteRefusal(refusal: ModhostError): void {
    if (!this.refusal || !blinds(this.refusal)) this.refusal = refusal;
  }

  beginTurn(): void {
    this.hasStarted = true;
    this.clock.setInTurn(true);
    this.clock.endWait();
  }

  finish(value: unknown): void {
    if (this.#close(false)) this.#ending.resolve(value);
  }

  fail(error: unknown): void {
    if (this.#close(false)) this.#ending.reject(error);
  }

  /** Ends it from outside. Its code is told through `next.signal`, and nothing is terminated. */
  cut(error: unknown): void {
    if (this.#close(true)) this.#ending.reject(error);
  }

  #close(isCutShort: boolean): boolean {
    if (!this.isOpen) return false;
    this.isOpen = false;
    this.clock.stop();
    this.#onEnd(isCutShort);
    return true;
  }
}
