import type { Kysely } from 'kysely';
import type { Tables } from './schema.ts';

/** Joins the caller's transaction, if `db` is one. */
export const inTransaction = <T>(db: Kysely<Tables>, work: (db: Kysely<Tables>) => Promise<T>): Promise<T> =>
  db.isTransaction ? work(db) : db.transaction().execute(work);
