import { messageOf, ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { type Data, isSame } from '../../policy/shapes.ts';
import type { Outcome } from '../../sandbox/worker/protocol.ts';
import type { Exchange } from '../../sandbox/worker/peer.ts';
import type { Log } from '../log.ts';
import type { Tenant } from '../tenants/tenant.ts';
import type { WorkerPool } from '../workers/pool.ts';
import type { Occupant } from '../workers/worker.ts';
import { Additions } from './additions.ts';
import { Dispatch, type Ending, type Raising } from './dispatch.ts';
import { Dispatches } from './dispatches.ts';
import { Feed } from './feed.ts';
import { Presence, type Visitor } from './presence.ts';
import { complete, endingOfLoss, ruleOf } from './raising.ts';
import { Requests } from './requests.ts';
import { Roster } from './roster.ts';
import { Runner } from './runner.ts';
import { SavedState } from './saved-state.ts';

export interface SessionTerms {
  id: string;
  user: string;
  cwd: string;
  surface: string | null;
  isInteractive: boolean;
  /** The namespaces or methods of `$` that the client answers. */
  serves: string[];
}

export interface SessionSetting {
  tenant: Tenant;
  pool: WorkerPool;
  log: Log;
  sessionEndMs: number;
  /** How the server answers this session's worker. */
  attend(session: Session): Pick<Occupant, 'serves' | 'onNews'>;
}

/** One agent's session: the events that it raises, and all that its mods have said and asked. */
export class Session {
  readonly terms: SessionTerms;
  readonly tenant: Tenant;
  readonly createdAt = new Date().toISOString();
  readonly feed = new Feed();
  readonly requests = new Requests(() => this.feed.emit('change'));
  readonly dispatches = new Dispatches();
  readonly additions = new Additions();
  readonly state = new SavedState();
  readonly presence = new Presence((visitor, isHere) => this.#notePresence(visitor, isHere));
  /** The surfaces that have attached, by client. */
  readonly attached = new Map<string, string>();
  readonly roster: Roster;
  readonly runner: Runner;
  /** The dispatch of the first `session.start`. */
  start: Dispatch | undefined;
  isEnded = false;
  readonly #log: Log;
  #announced: unknown;
  #isAnnouncing = false;

  constructor(terms: SessionTerms, { tenant, pool, log, sessionEndMs, ...setting }: SessionSetting) {
    const { id, cwd, serves, surface, isInteractive } = terms;
    this.terms = terms;
    this.tenant = tenant;
    this.#log = log;
    this.roster = new Roster(tenant);
    this.runner = new Runner({
      ...setting.attend(this),
      session: id,
      group: tenant.name,
      pool,
      roster: this.roster,
      openParams: () => ({
        cwd,
        serves,
        sessionEndMs,
        startInput: { cwd, surface, isInteractive },
        state: this.state.entries,
      }),
      onProblem: (text) => this.feed.add('log', { level: 'error', text }),
    });
  }

  get surfaces(): string[] {
    return [...new Set([this.terms.surface ?? [], ...this.attached.values()].flat())];
  }

  /** Loads the mods and sets their `session.start` going. */
  async open(): Promise<Dispatch> {
    this.tenant.on('change', this.refresh);
    await this.runner.open();
    const start = (this.start = new Dispatch('session.start', { input: {} }, false));
    this.#run(start, undefined, (exchange) => this.runner.start(start.id, exchange));
    return start;
  }

  /** Brings the mods up to date with the tenant's. */
  readonly refresh = (): void => {
    if (!this.runner.isAwake) return;
    this.runner.reload(false).then(
      () => this.announceMods(),
      (error: unknown) =>
        this.feed.add('log', { level: 'error', text: `The mods stay as they were. ${messageOf(error)}` }),
    );
  };

  /** A `key` that has been seen joins the dispatch that it began. `depth` is for another session's call. */
  raise(event: string, given: Raising, { key, depth }: { key?: string; depth?: number } = {}): Dispatch {
    if (this.isEnded) throw new ModhostError('GONE', 'The session has ended.');
    const earlier = key === undefined ? undefined : this.dispatches.withKey(key);
    if (earlier) return this.#join(earlier, event, given);
    if (this.dispatches.open.size >= LIMITS.openDispatches) {
      const message = `The session has ${LIMITS.openDispatches} dispatches open, which is the limit.`;
      throw new ModhostError('OVER_QUOTA', message, { quota: 'openDispatches' });
    }
    const raising = complete(event, given, this.terms);
    const within = raising.within === undefined ? undefined : this.requests.find(raising.within)?.token;
    if (raising.within !== undefined && within === undefined) {
      throw new ModhostError('GONE', 'The request named by "within" is not open.');
    }
    const dispatch = new Dispatch(event, raising, ruleOf(event).chunk !== undefined);
    this.#run(dispatch, key, async (exchange) => {
      if (within === undefined && event !== 'session.end') await this.start?.ended;
      return this.runner.raise(
        { dispatch: dispatch.id, event, input: raising.input, within, depth },
        exchange,
      );
    });
    return dispatch;
  }

  /** Tells the feed what the mods now are and offer, once for a burst of changes. */
  announceMods(): void {
    if (this.#isAnnouncing) return;
    this.#isAnnouncing = true;
    setImmediate(() => {
      this.#isAnnouncing = false;
      const offer = this.describeMods();
      const now = [offer, this.roster.reports.map(({ generation }) => generation)];
      if (!this.isEnded && !isSame(now, this.#announced)) this.feed.add('mods', offer);
      this.#announced = now;
    });
  }

  describeMods(): Data {
    const { roster, additions } = this;
    const [commands, tools, agents] = [
      additions.list('commands'),
      additions.list('tools'),
      additions.list('agents'),
    ];
    return { mods: roster.describe(), listens: roster.listens(), commands, tools, agents };
  }

  async close(reason: string): Promise<void> {
    this.isEnded = true;
    this.tenant.off('change', this.refresh);
    this.presence.close();
    for (const dispatch of this.dispatches.open.values()) dispatch.abort('The session has ended.');
    await this.runner.close();
    for (const request of this.requests.own.requests)
      request.fail(new ModhostError('GONE', 'The session has ended.'));
    this.feed.add('ended', { reason });
  }

  #join(earlier: Dispatch, event: string, given: Raising): Dispatch {
    const { input } = earlier.raising;
    if (earlier.event === event && isSame({ ...input, ...given.input }, input)) return earlier;
    throw new ModhostError('CONFLICT', 'This Idempotency-Key was used for another event or input.');
  }

  #run(dispatch: Dispatch, key: string | undefined, ask: (exchange: Exchange) => Promise<Outcome>): void {
    const began = performance.now();
    this.dispatches.add(dispatch, key);
    ask({ signal: dispatch.stop.signal, emit: dispatch.emit }).then(
      ({ result, error, failures, trace }) =>
        dispatch.end(
          error ? { status: 'error', error, failures, trace } : { status: 'done', result, failures, trace },
        ),
      (error: unknown) => {
        const hearing = this.roster.hearing(dispatch.event, dispatch.raising.input);
        dispatch.end(endingOfLoss(dispatch, error, hearing, this.tenant.policy));
      },
    );
    void dispatch.ended.then((ending) => this.#noteEnding(dispatch, ending, performance.now() - began));
  }

  #noteEnding(dispatch: Dispatch, { status, failures, trace }: Ending, ms: number): void {
    const { id, event, outcome } = dispatch;
    this.requests.inherit(dispatch);
    this.feed.add('dispatch', {
      dispatch: id,
      event,
      status,
      outcome,
      ms: Math.round(ms * 100) / 100,
      trace,
      failures,
    });
    for (const { mod, kind, outcome: result } of failures) {
      this.#log.warn(
        { tenant: this.tenant.name, session: this.terms.id, event, mod, kind, outcome: result },
        'A hook failed',
      );
    }
  }

  #notePresence({ clientId, surface }: Visitor, isHere: boolean): void {
    // The requests that it held pass to another client.
    if (!isHere) this.feed.emit('change');
    if (surface === undefined || this.isEnded || this.dispatches.open.size >= LIMITS.openDispatches) return;
    this.raise(isHere ? 'session.attach' : 'session.detach', { input: { clientId, surface } });
  }
}
