import { LIMITS } from '../../../policy/limits.ts';
import { cutToLine, inspect } from './inspect.ts';

const LEVELS = ['log', 'info', 'warn', 'error', 'debug'] as const;
export type LogLevel = (typeof LEVELS)[number];

const asText = (value: unknown): string => (typeof value === 'string' ? cutToLine(value) : inspect(value));

function substitute(placeholder: string, value: unknown): string {
  if (placeholder === '%c') return '';
  if (placeholder === '%s') return asText(value);
  if (typeof value === 'string' || typeof value === 'number') {
    if (placeholder === '%d' || placeholder === '%f') return inspect(Number(value));
    if (placeholder === '%i') return inspect(Math.trunc(Number(value)));
  }
  return inspect(value);
}

function format(values: unknown[]): string {
  if (values.length === 0) return '';
  const [first, ...rest] = values;
  let line = asText(first);
  if (typeof first === 'string' && rest.length > 0) {
    line = line.replace(/%[sdifoOc%]/g, (placeholder) => {
      if (placeholder === '%%') return '%';
      return rest.length > 0 ? substitute(placeholder, rest.shift()) : placeholder;
    });
  }
  for (const value of rest) {
    if (line.length > LIMITS.logLineChars) break;
    line += ` ${asText(value)}`;
  }
  return cutToLine(line);
}

export const createConsole = (log: (level: LogLevel, text: string) => void): object =>
  Object.fromEntries(LEVELS.map((level) => [level, (...values: unknown[]) => log(level, format(values))]));
