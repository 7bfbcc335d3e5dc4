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

/** pg's own `query_timeout` would give the connection back to the pool with its query still open. */
function limitUse(pool: pg.Pool, ms: number): void {
  const timers = new WeakMap<pg.PoolClient, NodeJS.Timeout>();
  pool.on('acquire', (client) =>
    timers.set(
      client,
      setTimeout(() => void client.end(), ms),
    ),
  );
  pool.on('release', (_error, client) => clearTimeout(timers.get(client)));
}

/** Leaves the tables as they are. With no `queryMs`, a query may take any time. */
export function connectPostgres(url: string, queryMs?: number): Kysely<Tables> {
  const parsed = URL.parse(url);
  if (!parsed || !/^postgres(ql)?:$/.test(parsed.protocol))
    throw new ModhostError('BAD_CONFIG', '--database-url must be a postgres:// URL.');
  const pool = new pg.Pool({ ...connectionTo(url), max: 16 });
  // A broken connection fails its next query, and unheard it would end the process.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  if (queryMs !== undefined) limitUse(pool, queryMs);
  const dialect = new PostgresDialect({
    pool: { connect: () => pool.connect().catch(databaseFailed), end: () => pool.end(), options: {} },
    onCreateConnection: failAsRefusal,
  });
  return new Kysely<Tables>({ dialect });
}

export async function openPostgres(url: string): Promise<Kysely<Tables>> {
  await using db = connectPostgres(url);
  try {
    await db.connection().execute(async (connection) => {
      await sql`select pg_advisory_lock(${MIGRATION_LOCK})`.execute(connection);
      await migrate(connection);
      await sql`select pg_advisory_unlock(${MIGRATION_LOCK})`.execute(connection);
    });
  } catch (error) {
    throw cannotOpen(placeOf(url), error);
  }
  return connectPostgres(url, LIMITS.queryMs);
}
