import { namedSecrets } from './assignments';
import { formattedSecrets } from './formats';
import { kindOf } from './names';
import { HIDDEN, isLabel, isSecret } from './values';
import type { Span } from './values';

/** Terminal colours, also as JSON and `cat -v` spell them. */
const COLOUR = /(?:\p{Cc}(?<![\t\n\r])|\\u001[bB]|\\x1[bB]|\\033|\^\[)\[[\d;]{0,40}[mK]/gu;
const STRING = /"[^"\\\n]*(?:\\.[^"\\\n]*){0,500000}/g;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/nrt])/g;
const ESCAPED_QUOTE = /&(?:quot|#34);/g;
const MAX_NESTED_STRINGS = 4;

const unescaped = (escape: string): string => JSON.parse(`"${escape}"`);

/** Finds secrets in the text as it reads once each match of `pattern` is decoded, and says where they are in the original. */
function decoded(text: string, pattern: RegExp, decode: (match: string) => string, depth: number): Span[] {
  const spans = secretsIn(text.replace(pattern, decode), depth);
  const matches = text.matchAll(pattern);
  let match = matches.next().value;
  let shift = 0;
  // Positions are asked for in order. Dropped characters at the edge of a secret stay outside it.
  function original(position: number, isEnd: boolean): number {
    for (; match; match = matches.next().value) {
      const { length } = decode(match[0]);
      const from = match.index - shift;
      if (from > position || (from === position && (isEnd || length > 0))) break;
      shift += match[0].length - length;
    }
    return position + shift;
  }
  return spans.map(([start, end]) => [original(start, false), original(end, true)]);
}

function merged(spans: Span[]): Span[] {
  const result: Span[] = [];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    const last = result.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

/** Where the secrets are, in order. */
function secretsIn(text: string, depth = 0): Span[] {
  if (text.length < 4) return [];
  if (depth === 0 && text.search(COLOUR) >= 0) return decoded(text, COLOUR, () => '', 1);
  if (depth < 2 && text.search(ESCAPED_QUOTE) >= 0) return decoded(text, ESCAPED_QUOTE, () => '"', 2);
  const outer = merged([...namedSecrets(text), ...formattedSecrets(text)]);
  if (depth > MAX_NESTED_STRINGS || !text.includes('\\')) return outer;

  // A string with escapes may hold a whole document, which is read on its own, unless all of it is a secret.
  const spans: Span[] = [];
  let next = 0;
  for (const { 0: string, index } of text.matchAll(STRING)) {
    if (!/\\["n/]/.test(string)) continue;
    const [from, to] = [index + 1, index + string.length];
    while (next < outer.length && outer[next]![0] <= from) spans.push(outer[next++]!);
    const inner = decoded(string.slice(1), ESCAPE, unescaped, depth + 1);
    for (const [start, end] of inner) spans.push([from + start, from + end]);
    if (inner.length > 0) while (next < outer.length && outer[next]![0] < to) next++;
  }
  return merged(spans.concat(outer.slice(next)));
}

export function scrubText(text: string): string {
  let clean = '';
  let copiedTo = 0;
  for (const [start, end] of secretsIn(text)) {
    clean += text.slice(copiedTo, start) + HIDDEN;
    copiedTo = end;
  }
  return clean + text.slice(copiedTo);
}

/** Images and PDFs, which a change would corrupt. */
const isBinary = (owner: Record<string, unknown>, key: string): boolean =>
  (key === 'base64' && ('originalSize' in owner || 'mediaType' in owner)) ||
  (key === 'data' && /^(base64|image|audio)$/.test(typeof owner.type === 'string' ? owner.type : ''));

function scrubField(value: string, name: string): string {
  const kind = kindOf(name);
  if (kind && isSecret(value, kind, name) && !isLabel(value, name)) return HIDDEN;
  if (!/^((proxy-)?authorization|(set-)?cookie)$/i.test(name)) return scrubText(value);
  return scrubText(`${name}: ${value}`).slice(name.length + 2);
}

/** The value itself if it holds no secret. Otherwise a copy of the same shape, since Claude Code checks the shape. */
export function scrub<Value>(value: Value, name = ''): Value {
  if (typeof value === 'string') return scrubField(value, name) as Value;
  if (typeof value === 'number' && value > 999 && kindOf(name) === 'password') return HIDDEN as Value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map((item) => scrub(item, name));
    return items.every((item, at) => Object.is(item, value[at])) ? value : (items as Value);
  }
  const owner = value as Record<string, unknown>;
  // { name: 'DB_PASSWORD', value: … }
  const label = [owner.name, owner.Name, owner.key, owner.Key, name].find((text) => typeof text === 'string');
  const entries = Object.entries(owner).map(
    ([key, item]) =>
      [key, isBinary(owner, key) ? item : scrub(item, /^value$/i.test(key) ? label : key)] as const,
  );
  return entries.every(([key, item]) => Object.is(item, owner[key]))
    ? value
    : (Object.fromEntries(entries) as Value);
}
