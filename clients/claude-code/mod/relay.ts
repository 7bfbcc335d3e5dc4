// Passes one of Claude Code's events through the remote mods.
import { asData, type Data } from '../../../policy/shapes.ts';
import { ApiError, DispatchError, messageOf } from '../../sdk/errors.ts';
import { type FinalStep, resultOf } from '../../sdk/steps.ts';
import type { OnUnreachable } from '../options.ts';
import { isGuarded } from '../tables.ts';
import { Core } from './core.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Call, Hook } from './engine.ts';
import { decide, refuse } from './fallback.ts';
import type { Link } from './link.ts';
import { ModelResponse } from './model-response.ts';
import type { Names } from './names.ts';
import type { Offer } from './offer.ts';
import type { Sites } from './sites.ts';
import type { ToolCalls } from './tool-calls.ts';
import { isAway } from './wire.ts';

/** The server keeps track of what comes of these, so it must see core's answer. */
const FOLLOWED = /^(ui\.(close|focus|render)|session\.(attach|detach))$/;

interface RelaySetting {
  call: Call;
  link: Link;
  dispatcher: Dispatcher;
  names: Names;
  offer: Offer;
  sites: Sites;
  calls: ToolCalls;
  onUnreachable: OnUnreachable;
}

export class Relay {
  readonly #setting: RelaySetting;

  constructor(setting: RelaySetting) {
    this.#setting = setting;
  }

  async run(hook: Hook, within: string | undefined): Promise<unknown> {
    const { event, e, signal } = hook;
    const { dispatcher, names, sites, calls } = this.#setting;
    const core = new Core(hook, names);
    const body = { input: core.sent, core: 'ask', tail: !FOLLOWED.test(event), within };
    // What local mods drew stays here, with their handlers.
    const answer = async (input: Data): Promise<unknown> => {
      const result = await core.start(input);
      return event === 'ui.render' ? { type: 'engine', ref: core.results.indexOf(result) } : result;
    };
    let step: FinalStep;
    try {
      step = await resultOf(
        dispatcher.raise({ event, body, signal, core: answer, isPatient: () => core.running > 0 }),
      );
      if (step.status === 'error') throw new DispatchError(step);
    } catch (error) {
      return this.#without(core, error);
    }
    if (step.status === 'continue') return core.next(step.input);
    if (event === 'ui.render') return sites.draw(e, step.result, core.results);
    const result = core.restore(step.result);
    const isChanged = event === 'tool.call' && core.results.length > 0 && !core.results.includes(result);
    return isChanged ? calls.settle(e.tool_use_id, asData(core.results.at(-1)), asData(result)) : result;
  }

  async *stream(hook: Hook): AsyncGenerator<unknown, unknown> {
    const { event, e, signal } = hook;
    const { dispatcher, names, link } = this.#setting;
    const core = new Core(hook, names);
    let response: ModelResponse | undefined;
    let delivered = 0;
    const answer = (input: Data): unknown => (response = new ModelResponse(core.next(input))).from(0);
    const steps = dispatcher.raise({
      event,
      body: { input: core.sent, core: 'ask', tail: true },
      signal,
      core: answer,
    });
    try {
      let next = await steps.next();
      for (; !next.done; next = await steps.next(), delivered++) yield next.value;
      if (next.value.status === 'done') return next.value.result;
      if (next.value.status === 'continue') answer(next.value.input);
    } catch (error) {
      if (isAway(error) && !signal.aborted) await link.noteTrouble(error, event);
    } finally {
      await steps.return(undefined as never);
    }
    // As when a hook fails: the rest of the response goes by unchanged.
    return yield* (response ?? new ModelResponse(hook.next(e))).from(delivered);
  }

  /** For an event that is not tried at all, since the last try failed. */
  async skip(hook: Hook): Promise<unknown> {
    const { link, names } = this.#setting;
    await link.noteUnasked(hook.event);
    return this.#decide(new Core(hook, names), link.trouble?.isAway ?? false, link.trouble?.text ?? '');
  }

  async #without(core: Core, error: unknown): Promise<unknown> {
    const { link, call, calls } = this.#setting;
    const { hook } = core;
    if (hook.signal.aborted) return isGuarded(hook.event) ? refuse(hook, 'Interrupted.', calls) : core.pass();
    if (error instanceof DispatchError) {
      // The policy may say that a mod's failure is to be skipped.
      const isSkipped = error.code === 'WORKER_LOST' && error.failures.length > 0;
      if (isSkipped) return core.pass();
      if (error.code === 'CORE_FAILED') await core.run;
    }
    // A dispatch does not outlive a restart of the server.
    const isLost = error instanceof ApiError && error.code === 'GONE' && core.run !== undefined;
    const cause = isLost
      ? new ApiError(0, { code: 'UNREACHABLE', message: 'It restarted under this event.' })
      : error;
    if (isAway(cause) || !link.session) {
      await link.noteTrouble(cause, hook.event);
      return this.#decide(core, isAway(cause), link.trouble?.text ?? messageOf(cause));
    }
    call('ui.log', `${hook.event} was not relayed: ${messageOf(error)}`, { to: 'debug' });
    return this.#decide(core, false, messageOf(error));
  }

  /** `onUnreachable` is for a server that is away. A bad key or a limit must not switch a guard off. */
  #decide(core: Core, isServerAway: boolean, cause: string): unknown {
    const { offer, calls, onUnreachable } = this.#setting;
    const { event, e } = core.hook;
    if (offer.isRemote(event, e))
      return event === 'command.run' ? { text: cause, exitCode: 1 } : { deny: cause };
    return decide(core, isServerAway ? onUnreachable : 'deny', cause, calls);
  }
}
