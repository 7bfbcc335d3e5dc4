import type { CompiledQuery, DatabaseConnection, QueryResult } from 'kysely';
import { messageOf, ModhostError } from '../../policy/errors.ts';

/** A driver's message may name a file or a host, so it is kept as the cause, which only the log is given. */
export function databaseFailed(error: unknown): never {
  if (error instanceof ModhostError) throw error;
  throw Object.assign(new ModhostError('UNAVAILABLE', "The server's database failed or is away."), {
    cause: error,
  });
}

/** What went wrong, for the operator's eyes. */
export const causeOf = (error: unknown): string =>
  messageOf(error instanceof ModhostError ? (error.cause ?? error) : error);

/** Makes every query on a connection fail as a refusal, so that a guard which needed it stays closed. */
export async function failAsRefusal(connection: DatabaseConnection): Promise<void> {
  const execute = connection.executeQuery.bind(connection);
  connection.executeQuery = async <Row>(query: CompiledQuery): Promise<QueryResult<Row>> => {
    try {
      return await execute<Row>(query);
    } catch (error) {
      return databaseFailed(error);
    }
  };
}

export function cannotOpen(name: string, error: unknown): ModhostError {
  if (error instanceof ModhostError && error.cause === undefined) return error;
  const { code } = (error instanceof ModhostError ? error.cause : error) as { code?: string };
  const kind = code === 'SQLITE_NOTADB' ? 'BAD_CONFIG' : 'UNAVAILABLE';
  return new ModhostError(kind, `Cannot open the database ${name}: ${causeOf(error) || code}`);
}
