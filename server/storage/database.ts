import { type Kysely, PostgresIntrospector } from 'kysely';
import type { Tables } from './schema.ts';
import { openSqlite } from './sqlite.ts';

export type Database = Kysely<Tables>;

export type DatabasePlace = { file: string } | { url: string };

/** Opens or creates the database and brings it to the newest format. Close it with `destroy()`. */
export async function openDatabase(place: DatabasePlace): Promise<Database> {
  return 'url' in place ? (await import('./postgres.ts')).openPostgres(place.url) : openSqlite(place.file);
}

export const isPostgres = (db: Database): boolean => db.introspection instanceof PostgresIntrospector;
