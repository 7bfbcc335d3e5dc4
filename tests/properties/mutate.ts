import * as fc from 'fast-check';

/** Values that code is apt to trip on. */
const AWKWARD = [
  [undefined, null, true, 0, -1, 1.5, 2 ** 53, 1e308],
  ['', '\0', '\ud800', '__proto__', 'constructor', 'toString', '../..', 'x'.repeat(10_000)],
  [[], [null], [[]], {}, { length: 2 ** 32 }, { toString: 1, valueOf: 1 }, { toJSON: 1 }],
  [JSON.parse('{ "__proto__": { "isAdmin": true } }'), JSON.parse('['.repeat(100) + ']'.repeat(100))],
].flat();

const awkward = fc.constantFrom<any>(...AWKWARD);
export const junk = fc.oneof(awkward, awkward, fc.jsonValue({ maxDepth: 2 }));

/** Changes to a valid message: each picks one of its parts by number, and puts junk there. */
export const damage = fc.array(fc.tuple(fc.nat(), junk), { maxLength: 2 });

function partsOf(holder): [any, string][] {
  if (typeof holder !== 'object' || holder === null) return [];
  return Object.keys(holder).flatMap((key) => [[holder, key] as [any, string], ...partsOf(holder[key])]);
}

export function damaged(valid, changes) {
  const copy = structuredClone(valid);
  for (const [pick, value] of changes) {
    const parts = partsOf(copy);
    const [holder, key] = parts[pick % parts.length] ?? [];
    if (holder) holder[key!] = structuredClone(value);
  }
  return copy;
}
