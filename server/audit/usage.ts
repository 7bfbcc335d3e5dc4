import { newId } from '../ids.ts';
import type { Database } from '../storage/database.ts';
import { toColumn } from '../storage/text.ts';

export const MINUTE_MS = 60_000;

/** Each bucket of hook times is a fifth wider than the one before. */
const BUCKETS = { firstMs: 0.01, growth: 1.2 };

export interface Counts {
  calls: number;
  denied: number;
  failures: number;
  cpuMs: number;
  outboundCalls: number;
  /** How many hooks took each bucket's time. */
  times: Record<number, number>;
}

export const noCounts = (): Counts => ({
  calls: 0,
  denied: 0,
  failures: 0,
  cpuMs: 0,
  outboundCalls: 0,
  times: {},
});

export function countHook(counts: Counts, ms: number): void {
  const bucket = Math.max(0, Math.ceil(Math.log(ms / BUCKETS.firstMs) / Math.log(BUCKETS.growth)));
  counts.calls++;
  counts.times[bucket] = (counts.times[bucket] ?? 0) + 1;
}

export function quantileMs({ times, calls }: Counts, quantile: number): number | undefined {
  let seen = 0;
  const [bucket] = Object.entries(times).find(([, count]) => (seen += count) >= calls * quantile) ?? [];
  return bucket === undefined
    ? undefined
    : Number((BUCKETS.firstMs * BUCKETS.growth ** Number(bucket)).toPrecision(2));
}

/** What one tenant's mods have done on this node, by the minute. */
export class Usage {
  readonly #writer = newId('w');
  readonly #minutes = new Map<number, Map<string, Counts>>();
  #isSaved = true;

  /** The counts of this minute, to add to. Sideloads are counted as one, since clients choose their names. */
  of(mod: string): Counts {
    const minute = Math.floor(Date.now() / MINUTE_MS);
    const name = mod.includes('@') ? '@sideload' : mod;
    let mods = this.#minutes.get(minute);
    if (!mods) this.#minutes.set(minute, (mods = new Map()));
    let counts = mods.get(name);
    if (!counts) mods.set(name, (counts = noCounts()));
    this.#isSaved = false;
    return counts;
  }

  async save(db: Database, tenant: string): Promise<void> {
    if (this.#isSaved) return;
    this.#isSaved = true;
    const now = Math.floor(Date.now() / MINUTE_MS);
    for (const [minute, mods] of this.#minutes) {
      const rows = [...mods].map(([mod, counts]) => ({
        tenant,
        minute,
        mod: toColumn(mod),
        writer: this.#writer,
        counts: JSON.stringify(counts),
      }));
      await db
        .insertInto('usage')
        .values(rows)
        .onConflict((conflict) =>
          conflict
            .columns(['tenant', 'minute', 'mod', 'writer'])
            .doUpdateSet((row) => ({ counts: row.ref('excluded.counts') })),
        )
        .execute()
        .catch((error: unknown) => {
          this.#isSaved = false;
          throw error;
        });
      if (minute < now) this.#minutes.delete(minute);
    }
  }
}
