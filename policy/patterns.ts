import { isData } from './shapes.ts';

/** Stands for a matcher's RegExp outside the isolate, where none is ever run. */
export const ANY_VALUE = Symbol('any value');

export const nounOf = (event: string): string => event.split('.', 1)[0] ?? '';

/** Whether a pattern (`tool.call`, `tool.*`, `*`, or `!` before one of the first two) covers an event. */
export function covers(pattern: string, event: string): boolean {
  if (pattern === event || pattern === '*') return true;
  if (pattern.startsWith('!')) return !covers(pattern.slice(1), event);
  return pattern.endsWith('.*') && event.startsWith(pattern.slice(0, -1));
}

export const isCatchAll = (pattern: string): boolean => pattern === '*' || pattern.startsWith('!');

export function matches(matcher: unknown, value: unknown, depth = 0): boolean {
  if (matcher === ANY_VALUE) return true;
  if (Array.isArray(matcher)) return matcher.some((choice) => matches(choice, value, depth));
  // The depth stops a list that holds itself.
  if (Array.isArray(value)) return depth < 8 && value.some((item) => matches(matcher, item, depth + 1));
  if (matcher instanceof RegExp) return matcher.test(textOf(value));
  if (!isData(matcher)) return matcher === value;
  return isData(value) && Object.keys(matcher).every((key) => matches(matcher[key], value[key], depth));
}

// An event's own `toString` field must not make a guard's matcher throw.
const textOf = (value: unknown): string => (isData(value) ? '[object Object]' : String(value));
