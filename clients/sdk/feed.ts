// The feed is long-polled: unlike an event stream, each page also says which requests are still wanted.
import { badReply } from './errors.ts';
import type { Line } from './steps.ts';
import type { RequestOptions } from './transport.ts';
import type { FeedItem, FeedPage } from './types.ts';
import { randomId } from './waiting.ts';

const POLL_SECONDS = 25;

export interface FeedOptions {
  /** The `seq` of the last item seen. */
  after?: number;
  /** Attaches this surface while the feed is read. */
  surface?: string;
  signal?: AbortSignal;
}

async function poll(line: Line, query: RequestOptions['query'], signal?: AbortSignal): Promise<FeedPage> {
  const options = { query: { wait: POLL_SECONDS, ...query }, retry: Infinity, signal };
  const page = await line.call<FeedPage | undefined>('GET', '/feed', options);
  if (!Array.isArray(page?.items)) throw badReply('a page of the feed');
  return page;
}

export async function* readFeed(line: Line, options: FeedOptions = {}): AsyncGenerator<FeedItem> {
  const { surface, signal } = options;
  const client = surface && randomId();
  for (let { after = 0 } = options; ;) {
    const page = await poll(line, { after, watch: true, client, surface }, signal);
    yield* page.items;
    if (page.isEnded) return;
    after = page.cursor;
  }
}

/** Serves the requests that belong to no dispatch: a timer's, and calls that a hook did not wait for. */
export class OwnRequests {
  readonly #line: Line;
  readonly #closed: AbortSignal;
  readonly #client = randomId();

  constructor(line: Line, closed: AbortSignal) {
    this.#line = line;
    this.#closed = closed;
  }

  async serve(): Promise<void> {
    try {
      let page = await this.#take(0);
      while (!page.isEnded) page = await this.#take(POLL_SECONDS);
    } finally {
      this.#line.jobs.prune(this.#line.jobs.of());
    }
  }

  /** Looks at once, without waiting for the open poll. If this fails, so does that, which reports it. */
  async catchUp(): Promise<void> {
    await this.#take(0).catch(() => {});
  }

  async drain(): Promise<void> {
    await this.catchUp();
    await this.#line.jobs.waitFor(this.#line.jobs.of());
  }

  async #take(wait: number): Promise<FeedPage> {
    const { jobs } = this.#line;
    // A page may have been made before a later job began, so it speaks only for these.
    const running = jobs.of();
    // A cursor past the end stands for "now", since the items are of no use here.
    const query = { after: Number.MAX_SAFE_INTEGER, wait, client: this.#client };
    const page = await poll(this.#line, query, this.#closed);
    this.#closed.throwIfAborted();
    jobs.prune(running, page.requests);
    void jobs.start(page.requests);
    return page;
  }
}
