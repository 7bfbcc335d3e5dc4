import { type Kysely, PostgresIntrospector, sql } from 'kysely';
import type { Tables } from './schema.ts';
import { openSqlite } from './sqlite.ts';

export type Database = Kysely<Tables>;

export type DatabasePlace = { file: string } | { url: string };

/** Opens or creates the database and brings it to the newest format. Close it with `destroy()`. */
export async function openDatabase(place: DatabasePlace): Promise<Database> {
  return 'url' in place ? (await import('./postgres.ts')).openPostgres(place.url) : openSqlite(place.file);
}

export const isPostgres = (db: Database): boolean => db.introspection instanceof PostgresIntrospector;

/** SQLite's write-ahead log keeps earlier copies of a page, with all that has since been deleted from it. */
export async function forgetDeleted(db: Database): Promise<void> {
  if (!isPostgres(db)) await sql`pragma wal_checkpoint(truncate)`.execute(db);
}
