// The bridge's session on the server: opened, lost and opened again.
import { asData } from '../../../policy/shapes.ts';
import { ApiError, messageOf } from '../../sdk/errors.ts';
import { Jobs } from '../../sdk/jobs.ts';
import { follow, type Line, readStep, resultOf } from '../../sdk/steps.ts';
import type { Handler, HandlerContext, SessionView, Step } from '../../sdk/types.ts';
import { type Options, readUrl } from '../options.ts';
import { SERVED_METHODS } from '../tables.ts';
import { type Call, NEVER } from './engine.ts';
import { Gaps } from './gaps.ts';
import { storedKey } from './key.ts';
import { isAway, Wire, type WireOptions } from './wire.ts';

export interface Session extends Line {
  id: string;
  call<T>(method: string, path: string, options?: WireOptions): Promise<T>;
  /** The last item of the feed that has been acted on. */
  cursor: number;
}

interface LinkSetting {
  call: Call;
  options: Options;
  serve: Handler;
  onOpened(session: Session): Promise<void>;
  onTrouble(): void;
}

export class Link {
  session: Session | undefined;
  /** Why the mods cannot be asked, while they cannot. */
  trouble: { isAway: boolean; text: string } | undefined;
  /** What `session.start` said, once it has fired. */
  start: { surface?: unknown; isInteractive?: unknown } | undefined;
  readonly #setting: LinkSetting;
  readonly #wire: Wire;
  readonly #gaps: Gaps;
  #opening: Promise<Session> | undefined;

  constructor(setting: LinkSetting) {
    const { call, options } = setting;
    this.#setting = setting;
    this.#wire = new Wire(call);
    this.#gaps = new Gaps(call, options.url, options.onUnreachable);
  }

  /** Whether the last try failed in a way that the next is likely to. */
  get isDown(): boolean {
    return this.trouble !== undefined && (this.trouble.isAway || !this.session);
  }

  open(): Promise<Session> {
    return (this.#opening ??= this.#open().catch((error: unknown) => {
      this.session = this.#opening = undefined;
      throw error;
    }));
  }

  /** Runs `work` in the session. If the server no longer knows that, it runs once more in a new one. */
  async inSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const session = await this.open();
    const outcome = await work(session).catch(async (error: unknown) => {
      if (!isLost(error)) throw error;
      this.forget(session);
      return work(await this.open());
    });
    if (this.trouble) await this.#noteBack();
    return outcome;
  }

  forget(session: Session): void {
    if (this.session !== session) return;
    session.jobs.prune(session.jobs.of());
    this.session = this.#opening = undefined;
  }

  /** `event` is one that is being decided without the server. */
  async noteTrouble(error: unknown, event?: string): Promise<void> {
    const isBadKey = error instanceof ApiError && error.status === 401;
    const text = isAway(error)
      ? `The server ${this.#wire.url} cannot be reached: ${messageOf(error)}`
      : messageOf(error) + (isBadKey ? ' Run `modhost login`.' : '');
    const isNews = this.trouble?.isAway !== isAway(error);
    this.trouble = { isAway: isAway(error), text };
    this.#wire.isDoubtful = true;
    if (isNews) this.#setting.onTrouble();
    if (isAway(error)) await this.#gaps.note(event);
  }

  /** Counts an event that was decided with no new try. */
  async noteUnasked(event: string): Promise<void> {
    if (this.trouble?.isAway) await this.#gaps.note(event);
  }

  async #noteBack(): Promise<void> {
    this.trouble = undefined;
    this.#wire.isDoubtful = false;
    this.#setting.onTrouble();
    if (this.session) await this.#gaps.report(this.session);
  }

  async #open(): Promise<Session> {
    const { call, options } = this.#setting;
    const wire = this.#wire;
    wire.url = readUrl(options.url);
    wire.key = options.token.trim() || (await storedKey(call, wire.url));
    if (!/^[!-~]+$/.test(wire.key)) throw new Error('The key must be printable ASCII with no white space.');
    // Any local mod can read the key as it is sent, so it must be one that cannot administer.
    const { role } = asData(await wire.request('GET', '/v1/me'));
    if (role !== 'client')
      throw new Error(`The bridge takes a client key only, not an ${String(role)}'s. Run \`modhost login\`.`);

    const session = (await this.#resume()) ?? (await this.#begin());
    await this.#setting.onOpened(session);
    if (this.trouble) await this.#noteBack();
    else await this.#gaps.report(session);
    return session;
  }

  /** `$.state` outlives a reload of the bridge, and so the remote mods keep what they know. */
  async #resume(): Promise<Session | undefined> {
    const { url, id } = asData(asData(await this.#setting.call('state.get')).value);
    if (url !== this.#wire.url) return undefined;
    const session = this.#sessionAt(String(id));
    try {
      await session.call('GET', '');
    } catch (error) {
      if (isLost(error)) return undefined;
      throw error;
    }
    // A cursor past the end stands for "now": what was shown before is not shown again.
    session.cursor = Number.MAX_SAFE_INTEGER;
    return (this.session = session);
  }

  async #begin(): Promise<Session> {
    const { call } = this.#setting;
    const [drawn = null] = await call<Promise<string[]>>('session.surfaces');
    const { surface = drawn, isInteractive = drawn !== null } = this.start ?? {};
    const client = `claude-code/${String(asData(await call('session.version')).version)}`;
    const body = { cwd: await call('session.cwd'), surface, isInteractive, client, serves: SERVED_METHODS };
    const { id, start } = await this.#wire.request<SessionView & { start: Step }>('POST', '/v1/sessions', {
      body,
    });
    const session = (this.session = this.#sessionAt(id));
    await call('state.set', { url: this.#wire.url, id });
    await resultOf(follow(session, readStep(start), undefined, NEVER));
    return session;
  }

  #sessionAt(id: string): Session {
    const call: Session['call'] = (method, path, options) =>
      this.#wire.request(method, `/v1/sessions/${encodeURIComponent(id)}${path}`, options);
    const jobs = new Jobs({
      post: (answers, options) => call('POST', '/answers', { ...options, body: { answers } }),
      handlerOf: () => this.#setting.serve,
      contextOf: (request, signal) => ({ request, signal }) as HandlerContext,
    });
    // A tool that ends within `carryMs` costs two requests. The feed's poll picks up what a dispatch leaves.
    return { id, call, jobs, cursor: 0, carryMs: 100, onInherited() {} };
  }
}

/** The session is gone, or the key is, which `modhost login` may have replaced since. */
const isLost = (error: unknown): boolean =>
  error instanceof ApiError && (error.code === 'NOT_FOUND' || error.code === 'UNAUTHORIZED');
