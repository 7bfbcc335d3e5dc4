// The third migration. Once it is released, it never changes.
// The format also covers new JSON in old columns: `paths` and `withheld` in a policy, run bits in a mod's files,
// snapshots in a session, and refusals in usage counts.
import { type Kysely, sql } from 'kysely';
import type { Tables } from './schema.ts';

export async function createFormat3(db: Kysely<Tables>): Promise<void> {
  await sql`alter table mods add column is_managed_only integer not null default 0`.execute(db);
  await sql`alter table sessions add column snapshot_chars integer not null default 0`.execute(db);
}
