import { ModhostError } from '../../policy/errors.ts';
import {
  blankedRow,
  type FailureOutcome,
  isOwnFailure,
  refusalReason,
  refuses,
} from '../../policy/failures.ts';
import { type GuardSettings, holdVerdict, isVerdict, needsSecondOpinion } from '../../policy/guard.ts';
import { LIMITS } from '../../policy/limits.ts';
import { asData, type Data } from '../../policy/shapes.ts';
import { Flow } from '../flow.ts';
import type { OwnedRequest, Serving } from '../isolate/guest.ts';
import { TaskFailure } from '../isolate/task.ts';
import { type EventWork, GUESTS_OWN_EVENTS, type HookError, type LoneWork, type Work } from '../messages.ts';
import { Attempt } from './attempt.ts';
import { type Descent, HANDED_OVER, type TraceEntry } from './dispatch.ts';
import { Onward, settleInput } from './onward.ts';
import { acceptResult, BadResult, isFunctionInResult } from './results.ts';
import { throwIfStopped } from './unwanted.ts';
import { mayMatch, type Seat } from './seats.ts';

const FAILURES_PER_DISPATCH = 100;

/** A link whose hooks did not answer, through no fault: no RegExp matched, or a handler had no opinion. */
const NO_ANSWER = Symbol('no answer');

/** One mod's part in one descent: its hooks, then its handler if they fail, then what stands in for both. */
export class Link {
  readonly #seat: Seat;
  readonly #descent: Descent;
  readonly #entry: TraceEntry;
  readonly #beneath: (descent: Descent) => Promise<unknown>;
  readonly #calls: Onward[] = [];
  #attempt = new Attempt();
  #isInHandler = false;
  #isTraced = true;

  constructor(
    seat: Seat,
    descent: Descent,
    entry: TraceEntry,
    beneath: (descent: Descent) => Promise<unknown>,
  ) {
    this.#seat = seat;
    this.#descent = descent;
    this.#entry = entry;
    this.#beneath = beneath;
  }

  get #last(): Onward | undefined {
    return this.#calls.at(-1);
  }

  /** `absence` is why the mod cannot run at all. */
  async run(absence?: TaskFailure): Promise<unknown> {
    const { signal, trace } = this.#descent;
    const abandon = (): void =>
      this.#calls.forEach((call) => call.abandon(signal.aborted ? signal.reason : undefined));
    signal.addEventListener('abort', abandon);
    try {
      const result = await (absence ? this.#standIn(absence) : this.#answer());
      const guard = this.#entry.outcome === 'skipped' ? undefined : this.#guard;
      const held = guard ? await this.#underGuard(result, guard) : result;
      if (this.#entry.outcome !== 'skipped') this.#entry.returned = held;
      return held;
    } catch (error) {
      this.#entry.outcome = 'rejected';
      throw error;
    } finally {
      signal.removeEventListener('abort', abandon);
      abandon();
      this.#entry.timing.end();
      if (!this.#isTraced) trace.pop();
      if (this.#last) trace.push(...this.#last.trace);
    }
  }

  /** The built-in guard, if it has a say in this link's answer. */
  get #guard(): GuardSettings | undefined {
    const { dispatch, context } = this.#descent;
    const { tier, isShadow } = this.#seat.mod.spec;
    return tier === 'user' && !isShadow && isVerdict(dispatch.event)
      ? context.root.world.hosting?.guard
      : undefined;
  }

  /** A `user` mod does not loosen a verdict, even by never asking for it. */
  async #underGuard(answer: unknown, guard: GuardSettings): Promise<unknown> {
    const { dispatch, input } = this.#descent;
    const mustAsk = needsSecondOpinion(dispatch.event, answer, guard);
    const unchanged = this.#calls.filter((call) => call.input === input);
    // A verdict on a rewritten call says nothing of the call that will run if the rewrite is not handed up.
    const asked = mustAsk && unchanged.length === 0 ? [...this.#calls, this.#go(input)] : this.#calls;
    const beneath = mustAsk ? await Promise.all(asked.map(({ result }) => result)) : [];
    const held = holdVerdict(dispatch.event, input, answer, beneath, guard);
    if (held !== answer) this.#entry.outcome = 'overruled';
    return held;
  }

  async #answer(): Promise<unknown> {
    const { reentry, hooks } = this.#seat;
    try {
      const result = await (reentry
        ? this.#runHandler(hooks[0] as number, { kind: 're-entry', ...reentry })
        : this.#runHooks());
      if (result !== NO_ANSWER) {
        this.#entry.outcome = reentry ? 'caught' : 'returned';
        return result;
      }
    } catch (error) {
      if (!(error instanceof TaskFailure)) throw error;
      const { context, index } = this.#descent;
      if (!context.root.world.hosting && index === 0 && isFunctionInResult(error))
        throw new ModhostError('BAD_INPUT', error.message);
      return reentry ? this.#standIn(this.#attempt.blame(error)) : this.#recover(error);
    }
    this.#isTraced = false;
    return this.#pass();
  }

  async #runHooks(): Promise<unknown> {
    const budgetMs = this.#seat.mod.budgetMs ?? this.#descent.dispatch.rule.budgetMs ?? LIMITS.hookMs;
    const work = this.#loneWork() ?? this.#hooksWork();
    const patienceMs = budgetMs === LIMITS.promptEditMs ? LIMITS.promptEditWaitMs : undefined;
    const result = await this.#perform(work, this.#seat.hooks, budgetMs, patienceMs);
    return this.#attempt.task?.matched?.length === 0 ? NO_ANSWER : this.#accept(result);
  }

  async #runHandler(hook: number, error: Omit<HookError, 'budget'>): Promise<unknown> {
    const budget = LIMITS.handlerMs;
    const called = this.#last !== undefined;
    this.#isInHandler = true;
    this.#attempt = new Attempt();
    const work = {
      kind: 'handler' as const,
      hook,
      error: { ...error, budget },
      called,
      trace: this.#traceOf(this.#last),
      ...this.#eventWork(),
    };
    const result = await this.#perform(work, [hook], budget);
    return result === undefined ? NO_ANSWER : this.#accept(result);
  }

  #loneWork(): LoneWork | undefined {
    const { mod, hooks, registrations } = this.#seat;
    const { dispatch, input, emit } = this.#descent;
    const hook = hooks[0] as number;
    const isLone =
      hooks.length === 1 &&
      registrations[hook]?.hasRegExp === false &&
      mod.spec.compiled.module?.onlyCallsNext;
    if (!isLone || emit || GUESTS_OWN_EVENTS.has(dispatch.event)) return undefined;
    if (this.#descent.sent?.value !== input) this.#descent.sent = { value: input, text: undefined };
    return { kind: 'lone', hook, input: this.#descent.sent, inFull: () => this.#hooksWork() };
  }

  #hooksWork(): Work {
    return { kind: 'hooks', hooks: this.#seat.hooks, ...this.#eventWork() };
  }

  #eventWork(): EventWork {
    const { dispatch, input, context, emit } = this.#descent;
    const work = { event: dispatch.event, input, origin: context.origin, isStream: emit !== undefined };
    return dispatch.subject === undefined ? work : { ...work, subject: dispatch.subject };
  }

  async #perform(
    work: Work | LoneWork,
    hooks: number[],
    budgetMs: number,
    patienceMs?: number,
  ): Promise<unknown> {
    const { dispatch, context, signal } = this.#descent;
    const { deadline } = dispatch;
    if (deadline !== undefined && deadline <= performance.now()) {
      throw new TaskFailure('timeout', 'the time that all hooks of this event share was spent');
    }
    const { timing } = this.#entry;
    timing.budgetMs ??= deadline === undefined ? budgetMs : Math.min(budgetMs, deadline - timing.beganAt);
    const owner = { context, dispatch, hooks, isHandler: this.#isInHandler, timing, serve: this.#serve };
    try {
      return await this.#attempt.run(this.#seat.mod, work, owner, { budgetMs, deadline, signal, patienceMs });
    } finally {
      this.#entry.ms += this.#attempt.task?.clock.spentMs ?? 0;
    }
  }

  #accept(result: unknown): unknown {
    return result === HANDED_OVER ? result : acceptResult(result, this.#seat.mod, this.#descent, this.#calls);
  }

  /** The first matching registration that has a handler, whichever hook failed. */
  #findHandler(): number | undefined {
    const { mod, hooks, registrations } = this.#seat;
    const matched = this.#attempt.task?.matched;
    if (this.#descent.dispatch.event === 'engine.create') return undefined;
    return hooks.find(
      (hook) =>
        registrations[hook]?.hasCatch &&
        (matched?.includes(hook) ?? mayMatch(mod, registrations[hook], this.#descent)),
    );
  }

  async #recover(cause: TaskFailure): Promise<unknown> {
    const failure = this.#attempt.blame(cause);
    const handler = failure.kind === 'unavailable' ? undefined : this.#findHandler();
    if (handler === undefined) return this.#standIn(failure);
    try {
      const kind = cause.kind === 'timeout' ? 'timeout' : 'throw';
      const result = await this.#runHandler(handler, { kind, message: failure.message });
      if (result === NO_ANSWER) return this.#standIn(failure);
      this.#report(failure, 'caught');
      this.#entry.outcome = 'caught';
      return result;
    } catch (error) {
      if (!(error instanceof TaskFailure)) throw error;
      // If modhost kept the handler from answering, the failure is modhost's, whoever began it.
      const second = this.#attempt.blame(error).kind;
      const kind = isOwnFailure(second) ? failure.kind : second;
      return this.#standIn(
        new TaskFailure(kind, `${failure.message}; its handler failed too: ${error.message}`, failure.place),
      );
    }
  }

  /** What stands for a link that failed with no answer from a handler. */
  async #standIn(failure: TaskFailure): Promise<unknown> {
    const { dispatch, context, input } = this.#descent;
    const { spec } = this.#seat.mod;
    const last = this.#last;
    // The rejection came from beneath, and travels on. A hook that only threw it on has not failed.
    if (last?.state === 'rejected') {
      if (failure.kind === 'timeout' || failure.kind === 'lost') this.#report(failure, 'kept');
      return last.result;
    }

    const canRefuse = dispatch.rule.refusal !== undefined || dispatch.event === 'session.append';
    if (!canRefuse || !context.root.world.hosting || spec.isShadow || !refuses(spec, failure.kind)) {
      const outcome = last ? 'kept' : 'skipped';
      this.#report(failure, outcome);
      this.#entry.outcome = failure.kind === 'timeout' ? 'expired' : outcome;
      return this.#pass();
    }

    this.#report(failure, 'refused');
    this.#entry.outcome = 'refused';
    const reason = refusalReason(spec.name, failure.kind, last !== undefined);
    if (dispatch.rule.refusal) return dispatch.rule.refusal(reason);
    return last ? blankedRow(asData(await last.result), reason) : this.#go(blankedRow(input, reason)).result;
  }

  /** Nothing runs twice: the last call of `next` stands, and only if there was none is one made. */
  #pass(): Promise<unknown> {
    return (this.#last ?? this.#go(this.#descent.input, true)).finish(this.#descent.emit);
  }

  #report(cause: TaskFailure, outcome: FailureOutcome): void {
    const { dispatch, context } = this.#descent;
    const { failures, world } = context.root;
    const failure = { mod: this.#seat.mod.spec.name, kind: cause.kind, message: cause.message, outcome };
    if (failures.length < FAILURES_PER_DISPATCH || context.depth === 0) failures.push(failure);
    world.report({
      type: 'failure',
      event: dispatch.event,
      isBadResult: cause instanceof BadResult,
      ...failure,
      ...cause.place,
    });
  }

  /** `isReturned` says that the link will only return what this call gives. */
  #go(input: Data, isReturned = false, tier?: string): Onward {
    const { signal, emit, dispatch } = this.#descent;
    throwIfStopped(signal);
    const { mod } = this.#seat;
    const isTail =
      isReturned && !this.#last && !emit && !(mod.spec.tier === 'user' && isVerdict(dispatch.event));
    const call = new Onward(mod, this.#descent, input, { tier, isTail }, this.#beneath);
    if (signal.aborted) call.abandon(signal.reason);
    for (const earlier of this.#calls) if (earlier.isLeft) earlier.abandon();
    this.#calls.push(call);
    return call;
  }

  readonly #serve = (request: OwnedRequest): Serving => {
    if (request.type === 'yield') return { reply: this.#yield(request.chunk) };
    if (request.type === 'own' && request.name === 'trace')
      return { reply: Promise.resolve(this.#traceOf(this.#last)) };
    if (request.type !== 'next') throw new ModhostError('BAD_INPUT', `a hook cannot ask for ${request.type}`);
    if (!this.#descent.emit) {
      const call = this.#next(request);
      return {
        reply: request.isTail ? call.result : call.result.then((result) => this.#replyWith(call, result)),
      };
    }
    try {
      const call = this.#next(request);
      const flow = call.flow as Flow;
      const pull: Flow['pull'] = async (isStillWanted) => {
        const piece = await flow.pull(isStillWanted);
        return piece.done ? { done: true, value: this.#replyWith(call, piece.value) } : piece;
      };
      // A hook that throws closes its stream on the way out, and the rest must still go by.
      return { stream: { pull }, endsWithTask: true, cancel: () => (call.isLeft = true) };
    } catch (error) {
      return { stream: new Flow(() => Promise.reject(error)), endsWithTask: true };
    }
  };

  #next(request: OwnedRequest & { type: 'next' }): Onward {
    const runsOnce = this.#isInHandler || this.#descent.dispatch.event === 'engine.create';
    if (runsOnce && this.#last) return this.#last;
    if (this.#calls.length >= LIMITS.nextCallsPerHook) {
      throw new ModhostError(
        'LIMIT_EXCEEDED',
        `next was called over the limit of ${LIMITS.nextCallsPerHook} times`,
      );
    }
    const input = 'input' in request ? settleInput(this.#descent, request.input) : this.#descent.input;
    // A handler would have its say on a failure of core's.
    const isReturned = request.isTail && !this.#isInHandler && this.#findHandler() === undefined;
    return this.#go(input, isReturned, request.tier);
  }

  #traceOf(call: Onward | undefined): unknown[] {
    const { mod } = this.#seat;
    return call && mod.readsTrace
      ? call.traceFor(mod, this.#descent.context.root.world.hosting !== undefined)
      : [];
  }

  #replyWith(call: Onward, result: unknown): Data {
    return this.#seat.mod.readsTrace ? { result, trace: this.#traceOf(call) } : { result };
  }

  async #yield(chunk: unknown): Promise<void> {
    const { dispatch, emit } = this.#descent;
    const problem = emit ? dispatch.rule.chunk?.(chunk, 'chunk') : 'this event is no stream';
    const { task } = this.#attempt;
    if (problem !== undefined) {
      task?.cut(new BadResult(problem));
      throw new ModhostError('BAD_INPUT', problem);
    }
    // A process may write for hours, so its hooks have their budget for each piece.
    if (dispatch.event === 'process.spawn') task?.clock.refill();
    await emit?.(chunk);
  }
}
