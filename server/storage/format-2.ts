// The second migration. Once it is released, it never changes.
import { type Kysely, sql } from 'kysely';
import type { Tables } from './schema.ts';

export async function createFormat2(db: Kysely<Tables>): Promise<void> {
  await sql`create table open_decisions (
    dispatch text primary key, node text not null, tenant text not null, user_id text, entry text not null,
    payload text)`.execute(db);
}
