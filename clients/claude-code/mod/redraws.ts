// Redraws for remote mods. Claude Code can only be told to draw all the bridge's sites again, and it then drops the
// drawings that are under way. So redraws are paced, or a mod that animates faster than the server can answer would
// never be seen, and the sites that did not go stale are drawn from their last answer.
import { LIMITS } from '../../../policy/limits.ts';
import { asData, type Data, isSame } from '../../../policy/shapes.ts';
import type { FinalStep } from '../../sdk/steps.ts';
import type { Handler, HandlerContext } from '../../sdk/types.ts';
import { pause } from '../../sdk/waiting.ts';
import type { Call } from './engine.ts';

/** One slow drawing holds the others back for no longer than this. */
const LONGEST_WAIT_MS = 1500;
/** Time for Claude Code to take a finished drawing, or to begin the ones that it was asked for. */
const SETTLE_MS = 10;
/** A drawing that begins this soon after a redraw is taken to be a part of it. */
const REDRAW_MS = 250;
/** The server forgets a drawing when its session sleeps, and then no longer says that it is stale. */
const REUSE_MS = 5000;

interface Answer {
  /** All that it depends on, besides what core gave. */
  given: unknown;
  at: number;
  cores: { input: Data; context: HandlerContext; result: unknown }[];
  step?: FinalStep;
}

const keyOf = ({ surface, component, requestId }: Data): string =>
  JSON.stringify([surface, component, requestId]);

export class Redraws {
  readonly #call: Call;
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #answers = new Map<string, Answer>();
  #redrawnAt = -Infinity;
  #isStale = false;
  #isRunning = false;

  constructor(call: Call) {
    this.#call = call;
  }

  /** The server has said that a site is stale. */
  request(site: Data): void {
    if (site.component === undefined) this.forget();
    else this.#answers.delete(keyOf(site));
    this.#isStale = true;
    if (!this.#isRunning) void this.#run();
  }

  forget(): void {
    this.#answers.clear();
  }

  /** Answers a `ui.render`. `lineup` says which mods there are, and `ask` has the server draw. */
  async draw(
    e: Data,
    lineup: unknown,
    core: Handler,
    ask: (core: Handler) => Promise<FinalStep>,
  ): Promise<FinalStep> {
    const [key, given] = [keyOf(e), [e, lineup]];
    const reused = await this.#reuse(this.#answers.get(key), given, core);
    if (reused) return reused;

    const answer: Answer = { given, at: Date.now(), cores: [] };
    this.#answers.delete(key);
    this.#answers.set(key, answer);
    // Well within the number of drawings that the server keeps track of.
    if (this.#answers.size > LIMITS.drawings / 2)
      this.#answers.delete(this.#answers.keys().next().value ?? '');
    const drawing = ask(async (input, context) => {
      const result: unknown = await core(input, context);
      answer.cores.push({ input, context, result });
      return result;
    });
    this.#underWay.add(drawing);
    const step = await drawing.finally(() => this.#underWay.delete(drawing));
    if (step.status === 'done' && step.failures.length === 0) answer.step = step;
    return step;
  }

  async #reuse(last: Answer | undefined, given: unknown, core: Handler): Promise<FinalStep | undefined> {
    const now = Date.now();
    if (!last?.step || now - this.#redrawnAt > REDRAW_MS || now - last.at > REUSE_MS) return undefined;
    if (!isSame(last.given, given)) return undefined;
    for (const { input, context, result } of last.cores) {
      // A local mod's tree has new handlers each time, so only the engine's own drawing can be the same.
      if (asData(result).type !== 'engine' || !isSame(await core(input, context), result)) return undefined;
    }
    return last.step;
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    try {
      while (this.#isStale) {
        if (this.#underWay.size > 0) {
          await pause(LONGEST_WAIT_MS, undefined, Promise.allSettled(this.#underWay));
          await pause(SETTLE_MS);
        }
        this.#isStale = false;
        this.#redrawnAt = Date.now();
        this.#call('ui.invalidate', 'ui.render');
        await pause(SETTLE_MS);
      }
    } finally {
      this.#isRunning = false;
    }
  }
}
