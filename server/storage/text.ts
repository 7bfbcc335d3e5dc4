/**
 * PostgreSQL refuses NUL, and UTF-8 turns every lone surrogate into the same character. JSON's escapes keep
 * both, and leave ordinary text as it is.
 */
export const toColumn = (text: string): string => JSON.stringify(text).slice(1, -1);

export const fromColumn = (column: string): string => JSON.parse(`"${column}"`) as string;

export const toOptionalColumn = (text: string | undefined): string | null =>
  text === undefined ? null : toColumn(text);

export const fromOptionalColumn = (column: string | null): string | undefined =>
  column === null ? undefined : fromColumn(column);

export const fromTimeColumn = (ms: number | string): string => new Date(Number(ms)).toISOString();

export const fromOptionalTimeColumn = (ms: number | string | null): string | undefined =>
  ms === null ? undefined : fromTimeColumn(ms);
