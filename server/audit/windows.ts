import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { type Expression, expressionBuilder, type SqlBool } from 'kysely';
import type { Database } from '../storage/database.ts';
import type { Tables } from '../storage/schema.ts';

const WINDOW_ROWS = 2000;

/** Ids between these two, and neither. */
export interface Span {
  after: string;
  before: string;
}

/** Sorts after every id. */
export const END = 'g';

/**
 * Cuts a stretch of a tenant's log into conditions that each cover a bounded number of rows. SQLite runs on
 * the thread that all tenants share, so no one query may walk the whole log.
 */
export async function* windowsOf(
  db: Database,
  tenant: string,
  span: Span,
  order: 'asc' | 'desc',
): AsyncGenerator<Expression<SqlBool>> {
  const row = expressionBuilder<Tables, 'audit'>();
  for (let { after, before } = span; ; await yieldToOthers()) {
    const rest = row.and([row('tenant', '=', tenant), row('id', '>', after), row('id', '<', before)]);
    const last = await db
      .selectFrom('audit')
      .select('id')
      .where(rest)
      .orderBy('id', order)
      .limit(1)
      .offset(WINDOW_ROWS - 1)
      .executeTakeFirst();
    if (!last) return yield rest;
    const [lower, upper] =
      order === 'asc'
        ? [row('id', '>', after), row('id', '<=', last.id)]
        : [row('id', '>=', last.id), row('id', '<', before)];
    yield row.and([row('tenant', '=', tenant), lower, upper]);
    if (order === 'asc') after = last.id;
    else before = last.id;
  }
}
