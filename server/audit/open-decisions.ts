// A decision is recorded when its dispatch ends, but the agent acts on it before that. Until then a stand-in
// for the record waits in the database, and enters the log only if its node never comes to write the real one.
import type { Database } from '../storage/database.ts';
import { fromOptionalColumn, toColumn, toOptionalColumn } from '../storage/text.ts';
import { type AuditEntry, toRow } from './record.ts';

/** Few, since each may hold a payload. */
const ROWS_A_STATEMENT = 16;

export class OpenDecisions {
  readonly #db: Database;
  readonly #nodeId: () => string;
  /** By dispatch. Many end before the next write, and so are never described. */
  readonly #unwritten = new Map<string, { tenant: string; describe: () => AuditEntry }>();
  readonly #mayBeWritten = new Set<string>();

  constructor(db: Database, nodeId: () => string) {
    this.#db = db;
    this.#nodeId = nodeId;
  }

  add(tenant: string, dispatch: string, describe: () => AuditEntry): void {
    this.#unwritten.set(dispatch, { tenant, describe });
  }

  /** Says whether there is a stand-in to delete. */
  end(dispatch: string): boolean {
    this.#unwritten.delete(dispatch);
    return this.#mayBeWritten.delete(dispatch);
  }

  async write(): Promise<void> {
    for (let left = this.#unwritten.size; left > 0 && this.#unwritten.size > 0; left -= ROWS_A_STATEMENT) {
      const batch = this.#unwritten.entries().take(ROWS_A_STATEMENT).toArray();
      const rows = batch.map(([dispatch, { tenant, describe }]) => {
        const { user, payload = null, ...entry } = describe();
        this.#mayBeWritten.add(dispatch);
        const owner = { node: this.#nodeId(), tenant, user_id: toOptionalColumn(user) };
        return { dispatch, ...owner, entry: JSON.stringify(entry), payload };
      });
      await this.#db
        .insertInto('open_decisions')
        .values(rows)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      for (const [dispatch] of batch) this.#unwritten.delete(dispatch);
    }
  }

  /** Moves into the log what nodes that are gone left open. Any number of nodes may do so at once. */
  async recover(): Promise<void> {
    const left = this.#db
      .selectFrom('open_decisions')
      .select('dispatch')
      .where('node', 'not in', this.#db.selectFrom('nodes').select('id'));
    for (const { dispatch } of await left.execute()) {
      await this.#db.transaction().execute(async (db) => {
        const taking = db.deleteFrom('open_decisions').where('dispatch', '=', dispatch).returningAll();
        const row = await taking.executeTakeFirst();
        if (!row) return;
        const personal = { user: fromOptionalColumn(row.user_id), payload: row.payload ?? undefined };
        // It gets the id of this moment, or a reader who follows the log would be past it already.
        const record = toRow(row.tenant, { ...(JSON.parse(row.entry) as AuditEntry), ...personal });
        await db.insertInto('audit').values(record).execute();
      });
    }
  }

  async anonymize(tenant: string, user: string): Promise<void> {
    await this.#db
      .updateTable('open_decisions')
      .set({ user_id: null, payload: null })
      .where('tenant', '=', tenant)
      .where('user_id', '=', toColumn(user))
      .execute();
  }

  async erase(tenant: string): Promise<void> {
    await this.#db.deleteFrom('open_decisions').where('tenant', '=', tenant).execute();
  }
}
