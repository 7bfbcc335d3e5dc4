// HTTP to the server, over `$.http.fetch`.
import { asData } from '../../../policy/shapes.ts';
import { ApiError, isPassing, messageOf, notModhosts } from '../../sdk/errors.ts';
import type { RequestOptions } from '../../sdk/transport.ts';
import type { ErrorBody } from '../../sdk/types.ts';
import { pause, retrying, unlessAborted } from '../../sdk/waiting.ts';
import type { Call } from './engine.ts';
import { inParts, type Exchange } from './parts.ts';

// A mod may think for a long time, so silence alone proves nothing. After QUIET_MS of it, the server has
// PROBE_MS to say that it is alive. The two add up to less than the three seconds that a decision may take.
const QUIET_MS = 700;
const PROBE_MS = 1800;
const RETRY_MS = 1800;
/** Longer than the server holds a poll. */
const FETCH_MS = 40_000;

export interface WireOptions extends RequestOptions {
  /** While this holds, nobody is waiting for the server, so there is no cause to give up on it. */
  isPatient?: () => boolean;
}

/** Whether `onUnreachable` decides. A server that turns a request down is not away. */
export const isAway = (error: unknown): boolean => isPassing(error) && error.status !== 429;

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export class Wire {
  url = '';
  key = '';
  /** Set while the server is known to be away, when one try is enough. */
  isDoubtful = false;
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  /** Every request that the bridge makes is safe to repeat. */
  async request<T>(method: string, path: string, options: WireOptions = {}): Promise<T> {
    const { body, query = {}, headers, signal, isPatient = () => false } = options;
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join('&');
    const request = {
      method,
      path: search ? `${path}?${search}` : path,
      headers,
      body: JSON.stringify(body),
    };
    const isLongPoll = Number(query.wait) > 0;
    let isOver = false;

    const attempt = async (): Promise<unknown> => (isOver ? undefined : inParts(this.#exchange, request));
    const persist = async (): Promise<unknown> => {
      for (;;) {
        try {
          return await retrying(attempt, this.isDoubtful ? 0 : RETRY_MS, signal);
        } catch (error) {
          if (!isPassing(error) || !(isPatient() || options.retry === Infinity)) throw error;
          await pause(QUIET_MS, signal);
        }
      }
    };
    const work = unlessAborted(persist(), signal).finally(() => (isOver = true));
    try {
      while (!isOver && !isLongPoll && options.retry !== Infinity) {
        await pause(QUIET_MS, undefined, work);
        if (!isOver && !isPatient()) await Promise.race([work, this.#probe(isPatient)]);
      }
      return (await work) as T;
    } finally {
      isOver = true;
    }
  }

  async #probe(isPatient: () => boolean): Promise<void> {
    const deadline = performance.now() + PROBE_MS;
    const timeLeft = (): number => Math.max(1, Math.round(deadline - performance.now()));
    const ask = (): Promise<unknown> =>
      this.#exchange({ method: 'GET', path: '/healthz', timeoutMs: timeLeft() });
    // Any reply is a sign of life, also from a proxy that hides this path. A timeout ends the retries.
    const attempt = (): Promise<unknown> =>
      ask().catch((error: unknown) => (isAway(error) && timeLeft() > 1 ? Promise.reject(error) : error));
    const outcome = await retrying(attempt, PROBE_MS - QUIET_MS, undefined).catch((error: unknown) => error);
    if (isAway(outcome) && !isPatient()) throw outcome;
  }

  readonly #exchange: Exchange = async ({ method, path, headers, body, timeoutMs = FETCH_MS }) => {
    const init = {
      method,
      body,
      timeoutMs,
      headers: { authorization: `Bearer ${this.key}`, 'content-type': 'application/json', ...headers },
      // A redirect would carry a tool's input and output to another address.
      redirect: 'manual',
    };
    let reply: { status: number; ok: boolean; text: string };
    try {
      reply = await this.#call<Promise<typeof reply>>('http.fetch', this.url + path, init);
    } catch (error) {
      throw new ApiError(0, { code: 'UNREACHABLE', message: messageOf(error) });
    }
    const value = parsed(reply.text);
    if (reply.ok && value === undefined) throw notModhosts('JSON');
    if (reply.ok) return value;
    const { error } = asData(value);
    const stranger = {
      code: 'BAD_REPLY',
      message: `${this.url} answered ${reply.status}, and not as modhost does.`,
    };
    throw new ApiError(
      reply.status,
      typeof asData(error).code === 'string' ? (error as ErrorBody) : stranger,
    );
  };
}
