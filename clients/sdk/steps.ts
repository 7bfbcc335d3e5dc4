// The client's half of the step protocol: one dispatch, from its first POST to its last step.
import { badReply, isBadBody } from './errors.ts';
import type { Jobs } from './jobs.ts';
import type { RequestOptions } from './transport.ts';
import type { Answer, Data, Handler, Step } from './types.ts';
import { pause, randomId, unlessAborted } from './waiting.ts';

/** An answer that is ready this soon goes with the next poll, which saves a request. */
const CARRY_MS = 10;

export type FinalStep = Exclude<Step, { status: 'pending' }>;

export interface Line {
  /** Makes a request beneath the session's path. */
  call<T>(method: string, path: string, options?: RequestOptions): Promise<T>;
  jobs: Jobs;
  carryMs?: number;
  /** A dispatch has left calls running. */
  onInherited(): void;
}

const STATUSES = new Set(['pending', 'done', 'continue', 'error']);

export function readStep(reply: unknown): Step {
  if (STATUSES.has((reply as Step | undefined)?.status ?? '')) return reply as Step;
  throw badReply('a step of a dispatch');
}

const pathOf = (dispatch: string): string => `/dispatches/${encodeURIComponent(dispatch)}`;

async function abort(line: Line, { dispatch, status }: Step): Promise<void> {
  // If this is lost, the server aborts the dispatch once it has been left alone.
  if (status === 'pending') await line.call('DELETE', pathOf(dispatch)).catch(() => {});
}

/** Raises an event. This is the only request that is ever repeated for it, always under the same key. */
export async function begin(line: Line, event: string, body: Data, signal: AbortSignal): Promise<Step> {
  signal.throwIfAborted();
  const headers = { 'idempotency-key': randomId() };
  const unwanted = new AbortController();
  const post = (retry: boolean): Promise<Step> =>
    line
      .call('POST', `/events/${encodeURIComponent(event)}`, { body, headers, retry, signal: unwanted.signal })
      .then(readStep);
  const first = post(true);
  try {
    return await unlessAborted(first, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    // Aborting takes the dispatch's id, and the POST that brings it is held. A repeat releases that one.
    const told = Promise.race([first, post(false)]).then((step) => abort(line, step));
    void told.catch(() => {}).finally(() => unwanted.abort());
    throw error;
  }
}

async function poll(line: Line, last: Step, answers: Answer[], signal: AbortSignal): Promise<Step> {
  try {
    const body = { answers, after: last.seq };
    const step = readStep(await line.call('POST', pathOf(last.dispatch), { body, retry: true, signal }));
    line.jobs.settle(answers);
    return step;
  } catch (error) {
    if (answers.length === 0 || !isBadBody(error)) throw error;
    // A POST is taken whole or not at all. Sent one by one, only the bad answer fails.
    for (const answer of answers) void line.jobs.send(answer);
    return poll(line, last, [], signal);
  }
}

/**
 * Serves a dispatch's requests and yields its chunks. One poll is open at a time, also while a tool runs, and
 * none while the reader of the chunks is busy, which is what holds a stream back.
 */
export async function* follow(
  line: Line,
  first: Step,
  core: Handler | undefined,
  signal: AbortSignal,
): AsyncGenerator<Data, FinalStep> {
  const { jobs } = line;
  const { dispatch } = first;
  let step = first;
  let carried: Answer[] | undefined;
  const carry = (answer: Answer): boolean => carried?.push(answer) !== undefined;
  let hasLeft = false;
  const leave = (): void => {
    if (hasLeft || step.status !== 'pending') return;
    hasLeft = true;
    jobs.abandon(dispatch, abort(line, step));
  };
  signal.addEventListener('abort', leave);
  try {
    while (step.status === 'pending') {
      signal.throwIfAborted();
      jobs.prune(jobs.of(dispatch), step.requests);
      const started = jobs.start(step.requests, { dispatch, core, carry });
      const answers: Answer[] = [];
      if (step.chunks) {
        yield* step.chunks as Data[];
      } else if (started.length > 0) {
        carried = answers;
        await pause(line.carryMs ?? CARRY_MS, signal, Promise.all(started));
        carried = undefined;
      }
      step = await poll(line, step, answers, signal);
    }
    if (jobs.inherit(dispatch)) line.onInherited();
    yield* (step.chunks ?? []) as Data[];
    return step;
  } finally {
    signal.removeEventListener('abort', leave);
    leave();
  }
}

/** Runs a generator to its end, for what it returns. */
export async function resultOf<T>(steps: AsyncGenerator<unknown, T>): Promise<T> {
  for (;;) {
    const next = await steps.next();
    if (next.done) return next.value;
  }
}
