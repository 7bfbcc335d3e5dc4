import { randomBytes } from 'node:crypto';
import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { cannotOpen, databaseFailed, failAsRefusal } from './failure.ts';
import { migrate } from './migrations.ts';
import type { Tables } from './schema.ts';

export const MIGRATION_LOCK = 7420;

export const CONNECTION_NAME = `modhost-${randomBytes(6).toString('hex')}`;

export const connectionTo = (url: string): pg.ClientConfig => ({
  connectionString: url,
  application_name: CONNECTION_NAME,
  keepAlive: true,
  connectionTimeoutMillis: LIMITS.leaseMs / 2,
  // A node that is paused in a transaction must not hold its locks for longer than its lease.
  idle_in_transaction_session_timeout: LIMITS.leaseMs / 2,
});

/** The URL less its credentials. */
export function placeOf(url: string): string {
  const { host, pathname } = new URL(url);
  return host + pathname;
}

/** Leaves the tables as they are. */
export function connectPostgres(url: string): Kysely<Tables> {
  const parsed = URL.parse(url);
  if (!parsed || !/^postgres(ql)?:$/.test(parsed.protocol))
    throw new ModhostError('BAD_CONFIG', '--database-url must be a postgres:// URL.');
  const pool = new pg.Pool({ ...connectionTo(url), max: 16 });
  // A broken connection fails its next query, and unheard it would end the process.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  const dialect = new PostgresDialect({
    pool: { connect: () => pool.connect().catch(databaseFailed), end: () => pool.end(), options: {} },
    onCreateConnection: failAsRefusal,
  });
  return new Kysely<Tables>({ dialect });
}

export async function openPostgres(url: string): Promise<Kysely<Tables>> {
  const db = connectPostgres(url);
  try {
    await db.connection().execute(async (connection) => {
      await sql`select pg_advisory_lock(${MIGRATION_LOCK})`.execute(connection);
      await migrate(connection);
      await sql`select pg_advisory_unlock(${MIGRATION_LOCK})`.execute(connection);
    });
    return db;
  } catch (error) {
    await db.destroy();
    throw cannotOpen(placeOf(url), error);
  }
}
