import { EventEmitter } from 'node:events';
import { LIMITS } from '../../policy/limits.ts';
import type { Data } from '../../policy/shapes.ts';

export interface FeedItem extends Data {
  seq: number;
  at: string;
  type: string;
}

const PAGE_ITEMS = 1000;
const PAGE_CHARS = 2 ** 20;

/** What has happened in a session lately. The oldest items make room for new ones, and readers are told. */
export class Feed extends EventEmitter<{ change: [] }> {
  cursor = 0;
  hasEnded = false;
  readonly #items = new Map<number, { item: FeedItem; chars: number }>();
  #chars = 0;

  constructor() {
    super();
    this.setMaxListeners(0);
  }

  add(type: string, fields: Data = {}): void {
    if (this.hasEnded) return;
    this.hasEnded = type === 'ended';
    const item = { ...fields, seq: ++this.cursor, at: new Date().toISOString(), type };
    const chars = JSON.stringify(item).length;
    this.#items.set(item.seq, { item, chars });
    this.#chars += chars;
    while (this.#items.size > LIMITS.feedItems || (this.#chars > LIMITS.feedChars && this.#items.size > 1)) {
      const oldest = this.#oldest;
      this.#chars -= this.#items.get(oldest)?.chars ?? 0;
      this.#items.delete(oldest);
    }
    this.emit('change');
  }

  get #oldest(): number {
    return this.cursor - this.#items.size + 1;
  }

  read(after: number): FeedItem[] {
    const page: FeedItem[] = [];
    const dropped = this.#oldest - 1 - after;
    if (dropped > 0) page.push({ seq: this.#oldest - 1, at: new Date().toISOString(), type: 'gap', dropped });
    let chars = 0;
    for (let seq = Math.max(after + 1, this.#oldest); page.length < PAGE_ITEMS; seq++) {
      const entry = this.#items.get(seq);
      if (!entry || (chars > 0 && chars + entry.chars > PAGE_CHARS)) break;
      page.push(entry.item);
      chars += entry.chars;
    }
    return page;
  }
}
