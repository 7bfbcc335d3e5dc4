// What the generated hooks module calls: it decides, for each event, whether the server is asked.
import { asData, type Data } from '../../../policy/shapes.ts';
import { DispatchError } from '../../sdk/errors.ts';
import { follow, readStep, resultOf } from '../../sdk/steps.ts';
import type { ServerRequest } from '../../sdk/types.ts';
import { pause } from '../../sdk/waiting.ts';
import { type Options, PLUGIN } from '../options.ts';
import { GUARD_EVENTS, OPTIONAL_EVENTS } from '../tables.ts';
import { COMMAND, runCommand } from './command.ts';
import { Core } from './core.ts';
import { Display } from './display.ts';
import { type Call, type Hook, NEVER } from './engine.ts';
import { askPerson, refuse } from './fallback.ts';
import { Feed } from './feed.ts';
import { Laptop } from './laptop.ts';
import { Link } from './link.ts';
import { hears } from './listens.ts';
import { Names } from './names.ts';
import { Offer } from './offer.ts';
import { Relay } from './relay.ts';
import { Server } from './serve.ts';
import { Sites } from './sites.ts';
import { ToolCalls } from './tool-calls.ts';

const WARNINGS = {
  deny: 'server unreachable: prompts and tool calls are refused',
  ask: 'server unreachable: each tool call is put to you',
  allow: 'server unreachable: running unguarded',
};

/** After these, the process goes on with another conversation, and the mods go on with it. */
const NEW_CONVERSATION = new Set<unknown>(['clear', 'resume']);
/** Claude Code gives all `session.end` hooks 1.5 s together. */
const ENDING_MS = 1200;

export class Bridge {
  readonly #options: Options;
  readonly #names = new Names();
  readonly #calls = new ToolCalls();
  readonly #laptop: Laptop;
  readonly #server: Server;
  readonly #display: Display;
  readonly #link: Link;
  readonly #feed: Feed;
  readonly #sites: Sites;
  readonly #relay: Relay;
  /** The optional events that are hooked, or that the person has been told are not. */
  #takenUp: Set<string> | undefined;
  #engine: Call | undefined;
  readonly #call: Call = (method, ...args) => (this.#engine as Call)(method, ...args);

  constructor(given: Partial<Options>) {
    const options = (this.#options = { url: '', token: '', allow: '', onUnreachable: 'deny', ...given });
    const [call, names, calls] = [this.#call, this.#names, this.#calls];
    const laptop = (this.#laptop = new Laptop(call, options.allow));
    const display = (this.#display = new Display(call, names, laptop));
    const offer = new Offer(call, names, laptop);
    this.#server = new Server(call, laptop, names);
    const link = (this.#link = new Link({
      call,
      options,
      serve: (_, { request, signal }) => this.#serve(request, signal),
      onOpened: async (session) => this.#link.start && this.#feed.refresh(session),
      onTrouble: () => this.#showTrouble(),
    }));
    const feed = (this.#feed = new Feed({
      call,
      link,
      display,
      offer,
      laptop,
      onListens: () => this.#noteMissed(),
    }));
    const sites = (this.#sites = new Sites({
      call,
      act: (event, input) => this.#asAnswer(() => this.#raise(event, { input })),
      toClientModule: (body) => link.inSession((session) => session.call('POST', '/clients', { body })),
    }));
    this.#relay = new Relay({
      call,
      link,
      feed,
      names,
      offer,
      sites,
      calls,
      onUnreachable: options.onUnreachable,
    });
  }

  /** Any hook's `$` will do: Claude Code goes by the async context of a call. */
  bind(engine: Call): void {
    this.#engine ??= engine;
  }

  async start({ e }: Hook): Promise<void> {
    const link = this.#link;
    link.start = e;
    await this.#call('command.register', COMMAND);
    await this.#laptop.project.locate();
    if (this.#laptop.problem)
      this.#call('ui.log', `Remote mods may do nothing here: ${this.#laptop.problem}`);
    // Judging a local plugin may have opened the session already.
    const opening = link.session ? link.inSession((session) => this.#feed.refresh(session)) : link.open();
    await opening.catch((error: unknown) => link.noteTrouble(error));
    this.#takenUp = new Set(OPTIONAL_EVENTS.filter((event) => this.#feed.listens?.[event]));
    void this.#feed.follow();
  }

  takesUp(event: string): boolean {
    return this.#takenUp?.has(event) ?? false;
  }

  relay(given: Hook): unknown {
    const { event } = given;
    const hook = event === 'session.append' ? { ...given, e: this.#calls.redacted(given.e) } : given;
    const { e } = hook;
    const cause = this.#server.causeOf(hook);
    if (cause?.isSame || (hook.origin === PLUGIN && event === 'ui.close')) return hook.next(e);
    if (event === 'command.run' && e.command === COMMAND.name) {
      const parts = { link: this.#link, feed: this.#feed, laptop: this.#laptop, options: this.#options };
      return runCommand(String(e.args).trim(), parts);
    }
    if (event === 'session.end' && !NEW_CONVERSATION.has(e.reason)) return this.#end(hook);

    const toolCall = event === 'tool.call' ? undefined : this.#calls.find(e.tool_use_id);
    if (toolCall?.isUnchecked && GUARD_EVENTS.has(event)) {
      const isPutToPerson = event === 'tool.check' && this.#options.onUnreachable === 'ask';
      return isPutToPerson ? askPerson(new Core(hook, this.#names)) : hook.next(e);
    }
    if (!this.#isWanted(hook)) return hook.next(e);
    if (this.#link.isDown && !GUARD_EVENTS.has(event) && event !== 'command.run')
      return this.#relay.skip(hook);
    const run = (): Promise<unknown> => this.#relay.run(hook, cause?.id);
    return event === 'command.run' && !cause ? this.#asAnswer(run) : run();
  }

  stream(hook: Hook): unknown {
    return this.#isWanted(hook) && !this.#link.isDown ? this.#relay.stream(hook) : hook.next(hook.e);
  }

  /** The hook itself failed, or Claude Code replaced the worker under it. */
  failed(hook: Hook, message = 'it ran out of time'): unknown {
    const { event, e, next } = hook;
    const isIdle = !GUARD_EVENTS.has(event) && this.#feed.listens && !this.#isWanted(hook);
    if (isIdle) return next(event === 'session.append' ? this.#calls.redacted(e) : e);
    return refuse(hook, `The modhost bridge failed, so this was not checked: ${message}`, this.#calls);
  }

  async fromSurface({ e, next }: Hook): Promise<unknown> {
    await this.#sites.fromSurface(e);
    return next(e);
  }

  /**
   * `listens` can be behind, so it never keeps an event that can refuse from the server. The checks within a
   * tool call go by what the server said as it took that very call.
   */
  #isWanted({ event, e }: Hook): boolean {
    const { listens } = this.#feed;
    const input = this.#names.toRemote(e);
    if (GUARD_EVENTS.has(event)) {
      const isCheck = event === 'tool.check' || event === 'classic.PreToolUse';
      const atCall = isCheck ? this.#calls.find(e.tool_use_id)?.listens : undefined;
      return !atCall || hears(atCall, event, input) || hears(listens ?? {}, event, input);
    }
    if (event === 'ui.close' && this.#names.panes.has(String(e.id))) return true;
    if (!listens) return event === 'session.append' && e.door === 'tool-result';
    return event === 'session.attach' || event === 'session.detach' || hears(listens, event, input);
  }

  async #raise(event: string, body: Data, signal = NEVER): Promise<Data> {
    const step = await resultOf(this.#relay.raise({ event, body, signal }));
    if (step.status === 'error') throw new DispatchError(step);
    return step.status === 'done' ? asData(step.result) : {};
  }

  /** What the mods show in answer to a command or a press is on the screen by the time that it ends. */
  #asAnswer<T>(act: () => Promise<T>): Promise<T> {
    return this.#display.asAnswer(async () => {
      const outcome = await act();
      const { session, trouble } = this.#link;
      if (session && !trouble) await this.#feed.catchUp(session).catch(() => {});
      return outcome;
    });
  }

  async #serve(request: ServerRequest, signal: AbortSignal): Promise<unknown> {
    const { event, input, id: within } = request;
    // Claude Code shows the bridge nothing of a call that it makes outside any hook, so it asks the guards itself.
    if (event === 'tool.call' && this.#link.session?.jobs.of().includes(within)) {
      const { tool, tool_use_id, ...args } = input;
      const before = await this.#raise('classic.PreToolUse', { input, within }, signal);
      const check = {
        input: { tool, tool_use_id, input: args },
        core: { result: { decision: 'allow' } },
        within,
      };
      const { decision, reason = 'A mod did not allow this call.' } = await this.#raise(
        'tool.check',
        check,
        signal,
      );
      const deny = before.deny ?? before.ask ?? (decision === 'allow' ? undefined : reason);
      if (deny !== undefined) return { deny };
    }
    return this.#server.serve(request, signal);
  }

  async #end({ e, next, signal }: Hook): Promise<unknown> {
    const { session, trouble } = this.#link;
    this.#feed.stop();
    const end = async (): Promise<unknown> => {
      if (!session || trouble) return undefined;
      const step = readStep(
        await session.call('DELETE', '', { query: { reason: String(e.reason) }, signal }),
      );
      return resultOf(follow(session, step, undefined, signal));
    };
    const [result] = await Promise.all([
      next(e),
      pause(
        ENDING_MS,
        undefined,
        end().catch(() => {}),
      ),
    ]);
    return result;
  }

  #showTrouble(): void {
    const { trouble } = this.#link;
    const warning = trouble?.isAway ? WARNINGS[this.#options.onUnreachable] : 'not connected: run /modhost';
    if (trouble) this.#feed.interrupt();
    this.#display.warning = trouble && warning;
    this.#display.showStatus();
    this.#call('ui.log', trouble ? `${trouble.text} (${warning})` : 'The server is back.');
    if (this.#feed.listens?.['ui.render']) this.#call('ui.invalidate', 'ui.render');
  }

  #noteMissed(): void {
    const missed = OPTIONAL_EVENTS.filter(
      (event) => this.#feed.listens?.[event] && this.#takenUp?.has(event) === false,
    );
    if (missed.length === 0) return;
    for (const event of missed) this.#takenUp?.add(event);
    this.#call(
      'ui.log',
      `A remote mod now hooks ${missed.join(', ')}. It hears them once Claude Code restarts.`,
    );
  }
}
