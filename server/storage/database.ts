import { appendFile, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import Sqlite from 'better-sqlite3';
import { Kysely, sql, SqliteDialect } from 'kysely';
import { messageOf, ModhostError } from '../../policy/errors.ts';
import { asData } from '../../policy/shapes.ts';
import { migrate, readFormat } from './migrations.ts';
import type { Tables } from './schema.ts';

export type Database = Kysely<Tables>;

async function openSqlite(file: string): Promise<Sqlite.Database> {
  if (file !== ':memory:') {
    // SQLite would make the file readable by all. Its log files take their mode from this one.
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await appendFile(file, '', { mode: 0o600 });
  }
  return new Sqlite(file);
}

/** Opens or creates the database and brings it to the newest format. Close it with `destroy()`. */
export async function openDatabase({ file }: { file: string }): Promise<Database> {
  let sqlite: Sqlite.Database | undefined;
  try {
    sqlite = await openSqlite(file);
    const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database: sqlite }) });
    // Before anything that writes, as setting the journal mode does.
    await readFormat(db);
    await sql`pragma journal_mode = wal`.execute(db);
    // A commit reaches the kernel before it resolves, so it outlives the process. Waiting for the disk as
    // well would stall the thread that all tenants share; a power cut may lose the last commits, whole.
    await sql`pragma synchronous = normal`.execute(db);
    await sql`pragma foreign_keys = on`.execute(db);
    await migrate(db);
    return db;
  } catch (error) {
    sqlite?.close();
    if (error instanceof ModhostError) throw error;
    const code = asData(error).code === 'SQLITE_NOTADB' ? 'BAD_CONFIG' : 'UNAVAILABLE';
    throw new ModhostError(code, `Cannot open the database ${file}: ${messageOf(error)}`);
  }
}
