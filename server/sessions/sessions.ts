import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { messageOf, ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { newId } from '../ids.ts';
import type { Log } from '../log.ts';
import { type Facilities, SessionServices } from '../services/session-services.ts';
import { unregister } from '../services/registrations.ts';
import { serveCall } from '../services/router.ts';
import type { Tenant } from '../tenants/tenant.ts';
import type { WorkerPool } from '../workers/pool.ts';
import type { Occupant } from '../workers/worker.ts';
import { answerAsCore } from './core.ts';
import type { Dispatch } from './dispatch.ts';
import { takeNews } from './news.ts';
import { Session, type SessionTerms } from './session.ts';

export interface SessionsSetting extends Omit<Facilities, 'findSession'> {
  pool: WorkerPool;
  log: Log;
  workspaces: string;
  sessionEndMs: number;
}

const gone = (what: string): never => {
  throw new ModhostError('GONE', `${what} is not in this session.`);
};

/** The sessions of this server, and how each one's worker is answered. */
export class Sessions {
  readonly #setting: SessionsSetting;
  readonly #open = new Map<string, Session>();
  readonly #services = new WeakMap<Session, SessionServices>();
  readonly #endings = new WeakMap<Session, Dispatch>();
  /** Kept a while, so that a reader who comes late still learns of the end. */
  readonly #ended = new LRUCache<string, Session>({ max: 256, ttl: LIMITS.finalStepMs });
  readonly #sweeper = setInterval(() => this.#sweep(), LIMITS.finalStepMs).unref();

  constructor(setting: SessionsSetting) {
    this.#setting = setting;
  }

  async open(tenant: Tenant, terms: Omit<SessionTerms, 'id'>): Promise<Session> {
    const session = new Session(
      { id: newId('s'), ...terms },
      { ...this.#setting, tenant, attend: (own) => this.#attend(own) },
    );
    try {
      await session.open();
    } catch (error) {
      await this.#close(session, 'failed');
      throw error;
    }
    this.#open.set(session.terms.id, session);
    return session;
  }

  find(id: string): Session | undefined {
    return this.#open.get(id) ?? this.#ended.get(id);
  }

  list(): Session[] {
    return [...this.#open.values()];
  }

  /** Raises `session.end`, and closes the session when that is over. */
  end(session: Session, reason: string): Dispatch {
    const begun = this.#endings.get(session);
    if (begun && !session.isEnded) return begun;
    const dispatch = session.raise('session.end', { input: { reason } });
    this.#endings.set(session, dispatch);
    void dispatch.ended.then(() => this.#close(session, reason));
    return dispatch;
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    await Promise.all(this.list().map((session) => this.#close(session, 'shutdown')));
  }

  async #close(session: Session, reason: string): Promise<void> {
    const { id } = session.terms;
    if (this.#open.delete(id)) this.#ended.set(id, session);
    try {
      await session.close(reason);
      await this.#services.get(session)?.close();
    } catch (error) {
      this.#setting.log.error(
        { session: id, problem: messageOf(error) },
        'Could not clear up after a session',
      );
    }
  }

  #sweep(): void {
    this.#ended.purgeStale();
    for (const session of this.#open.values()) session.dispatches.forgetStale();
  }

  #attend(session: Session): Pick<Occupant, 'serves' | 'onNews'> {
    const facilities = { ...this.#setting, findSession: (id: string) => this.#open.get(id) };
    const services = new SessionServices(
      session,
      facilities,
      join(this.#setting.workspaces, session.terms.id),
    );
    this.#services.set(session, services);
    return {
      onNews: (news) => takeNews(session, news),
      serves: {
        answer: (question, exchange) =>
          question.call ? serveCall(services, question, exchange) : answerAsCore(session, question, exchange),
        compiled: ({ digest }) => session.roster.withDigest(digest)?.compiled ?? gone('That version'),
        unregister: ({ mod, method, name }) => unregister(session, mod, method, name),
        saveState: ({ entry }) =>
          session.roster.versionOf(entry.plugin) ? session.state.save(entry) : gone('That mod'),
      },
    };
  }
}
