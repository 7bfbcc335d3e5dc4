import { CompiledQuery } from 'kysely';
import type { Database } from '../storage/database.ts';
import type { AuditRow } from './record.ts';

const ROWS_A_STATEMENT = 32;

/**
 * Writes batches of records, each in one commit with the end of the stand-ins that they replace. Building a
 * statement costs more than running it, so there is one for each number of rows. Every row comes from `toRow`, and
 * so has its columns in the same order.
 */
export function rowInserter(db: Database): (rows: readonly AuditRow[], replaced: string[]) => Promise<void> {
  const statements: string[] = [];
  const statementFor = (rows: readonly AuditRow[]): string =>
    (statements[rows.length] ??= db
      .insertInto('audit')
      .values(rows)
      // A batch whose reply was lost is sent again.
      .onConflict((conflict) => conflict.doNothing())
      .compile().sql);
  return (all, replaced) =>
    db.transaction().execute(async (transaction) => {
      for (let from = 0; from < all.length; from += ROWS_A_STATEMENT) {
        const rows = all.slice(from, from + ROWS_A_STATEMENT);
        const values: unknown[] = [];
        for (const row of rows) values.push(...Object.values(row));
        await transaction.executeQuery(CompiledQuery.raw(statementFor(rows), values));
      }
      if (replaced.length > 0)
        await transaction.deleteFrom('open_decisions').where('dispatch', 'in', replaced).execute();
    });
}
