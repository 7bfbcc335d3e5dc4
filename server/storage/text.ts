/**
 * PostgreSQL refuses NUL, and UTF-8 turns every lone surrogate into the same character. JSON's escapes keep
 * both, and leave ordinary text as it is.
 */
export const toColumn = (text: string): string => JSON.stringify(text).slice(1, -1);

export const fromColumn = (column: string): string => JSON.parse(`"${column}"`) as string;
