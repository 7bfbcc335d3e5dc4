// A guard that rules a second time is given its own rewrite back. One that adds a prefix or a note would add it again.
import { changedFields } from './rewrites.ts';
import { type Data, isSame, ownValue } from './shapes.ts';

interface Rewrite {
  readonly received: Data;
  readonly passed: Data;
}

type Change = readonly [before: unknown, after: unknown];

/** What was put before and behind a text that is otherwise as it was. */
function wrappingOf([before, after]: Change): string[] | undefined {
  if (typeof before !== 'string' || typeof after !== 'string') return undefined;
  const at = after.indexOf(before);
  return at < 0 ? undefined : [after.slice(0, at), after.slice(at + before.length)];
}

/** Whether the whole change is a second copy of some text, right behind the first. */
function isDoubling([before, after]: Change): boolean {
  if (typeof before !== 'string' || typeof after !== 'string' || after.length <= before.length) return false;
  let at = 0;
  while (at < before.length && before[at] === after[at]) at++;
  const added = after.slice(at, at + after.length - before.length);
  return after.endsWith(before.slice(at)) && before.slice(0, at).endsWith(added);
}

const holdsAll = (list: unknown[], items: unknown[]): boolean =>
  items.every((item) => list.some((other) => isSame(item, other)));

function isRepeat(first: Change, second: Change): boolean {
  const [now, wanted] = second;
  if (isSame(...first)) return false;
  if (isSame(first[1], now) || isDoubling(second)) return true;
  if (Array.isArray(now) && Array.isArray(wanted) && Array.isArray(first[1])) {
    const given = [first[0]].flat();
    return holdsAll(wanted, now) && holdsAll([...now, ...given], first[1]);
  }
  const [was, is] = [wrappingOf(first), wrappingOf(second)];
  if (!was || !is || was.join('') !== is.join('')) return false;
  // A suffix that is joined to a word changes that word, as when `--force` becomes `--force-with-lease`.
  return was.every((part) => String(now).includes(part)) && !/^[\w-]/.test(is[1] ?? '');
}

/**
 * `offered`, less the changes that only repeat one of `earlier` which is still in place. Any other change stands,
 * since it may take out something that a later mod put in.
 */
export function withoutRepeats(earlier: readonly Rewrite[], given: Data, offered: Data): Data {
  const fields = changedFields(given, offered);
  const repeated = fields.filter((field) =>
    earlier.some(({ received, passed }) =>
      isRepeat(
        [ownValue(received, field), ownValue(passed, field)],
        [ownValue(given, field), ownValue(offered, field)],
      ),
    ),
  );
  if (repeated.length === fields.length) return given;
  return { ...offered, ...Object.fromEntries(repeated.map((field) => [field, ownValue(given, field)])) };
}

function textsIn(value: unknown, seen = new Set<unknown>()): string[] {
  if (typeof value !== 'object' || value === null)
    return value === undefined ? [] : [String(value as string)];
  if (seen.has(value)) return [];
  seen.add(value);
  return Object.values(value).flatMap((part) => textsIn(part, seen));
}

/** Whether a changed result still holds all that the original said, in order, so that it hides nothing. */
export function onlyAdds(original: unknown, changed: unknown): boolean {
  const whole = textsIn(changed).join('\n');
  let at = 0;
  return textsIn(original).every((text) => {
    const found = whole.indexOf(text, at);
    at = found + text.length;
    return found >= 0;
  });
}
