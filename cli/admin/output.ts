// Names and messages come from mods and clients, so none may start a line or move the cursor.
import { once } from 'node:events';
import { eastAsianWidth } from 'get-east-asian-width';
import { printable } from '../terminal.ts';

/** An absent line is left out. */
export type Lines = (string | undefined | false)[];

type Cell = string | number | undefined;

const oneLine = (text: string): string => printable(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t');

async function write(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`)) await once(process.stdout, 'drain');
}

export const print = (lines: Lines): Promise<void> =>
  write(lines.flatMap((line) => (typeof line === 'string' ? oneLine(line) : [])).join('\n'));

export const printJson = (value: unknown, indent?: number): Promise<void> =>
  write(printable(JSON.stringify(value, null, indent)));

const widthOf = (text: string): number =>
  Array.from(text.replace(/\p{M}/gu, '')).reduce(
    (sum, character) => sum + eastAsianWidth(character.codePointAt(0) as number),
    0,
  );

function aligned(rows: Cell[][]): string[] {
  const texts = rows.map((row) => row.map((cell) => oneLine(String(cell ?? '')) || '-'));
  const widths = (texts[0] ?? []).map((_, at) =>
    texts.reduce((most, row) => Math.max(most, widthOf(row[at] as string)), 0),
  );
  return texts.map((row) =>
    row
      .map((text, at) => text + ' '.repeat((widths[at] as number) - widthOf(text)))
      .join('  ')
      .trimEnd(),
  );
}

export function table<Item>(
  items: readonly Item[],
  columns: Record<string, (item: Item) => Cell>,
  whenEmpty: string,
): string[] {
  const rows = items.map((item) => Object.values(columns).map((cellOf) => cellOf(item)));
  return rows.length === 0 ? [whenEmpty] : aligned([Object.keys(columns), ...rows]);
}

/** Labelled values, less the empty ones. */
export const facts = (values: Record<string, Cell>): string[] =>
  aligned(Object.entries(values).filter(([, value]) => (value ?? '') !== '')).map((line) => `  ${line}`);

export const shortTime = (time: string | undefined): string | undefined => time?.replace(/\.\d+Z$/, 'Z');

export const figure = (value: number): string => value.toLocaleString('en-US');
