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
export class Feed extends EventEmitter<{ change: []; left: [] }> {
  cursor = 0;
  hasEnded = false;
  readonly #items = new Map<number, { item: FeedItem; chars: number }>();
  #chars = 0;
  /** The numbers up to this were reserved before a crash, and nobody knows how many were used. */
  #uncountedTo = 0;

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

  /** The newest items that fit in `chars`. */
  keep(chars: number): { items: FeedItem[]; cursor: number; uncountedTo: number } {
    let room = chars;
    const items = [...this.#items.values()].toReversed().filter((entry) => (room -= entry.chars) >= 0);
    return {
      items: items.map(({ item }) => item).toReversed(),
      cursor: this.cursor,
      uncountedTo: this.#uncountedTo,
    };
  }

  restore(cursor: number, kept: ReturnType<Feed['keep']> | undefined): void {
    const { items, uncountedTo } = kept?.cursor === cursor ? kept : { items: [], uncountedTo: cursor };
    this.cursor = cursor;
    this.#uncountedTo = uncountedTo;
    for (const item of items) {
      const chars = JSON.stringify(item).length;
      this.#items.set(item.seq, { item, chars });
      this.#chars += chars;
    }
  }

  get #oldest(): number {
    return this.cursor - this.#items.size + 1;
  }

  read(after: number): FeedItem[] {
    const page: FeedItem[] = [];
    const dropped = this.#oldest - 1 - after;
    if (dropped > 0) {
      const count = after < this.#uncountedTo ? {} : { dropped };
      page.push({ seq: this.#oldest - 1, at: new Date().toISOString(), type: 'gap', ...count });
    }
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
