// A snapshot is a table of entries, one a line, the first of which is the root. `structuredClone` and V8's serializer
// would not do: they refuse functions, drop prototypes and private members, and cannot fill an object that exists.

/** A primitive, or the number of another entry. */
export type Value = string | number | boolean | bigint | null | undefined | [number];

/** A property: its key, its flags, and its value or getter, and its setter. */
export const PROPERTY_SLOTS = 4;
export const [WRITABLE, ENUMERABLE, CONFIGURABLE, ACCESSOR] = [1, 2, 4, 8];

export interface Entry {
  /** A key of `KINDS`, or one of the kinds that `save.ts` names. */
  kind: string;
  /** Set if the load made it. The object that the next load makes under this id then takes its place. */
  id?: number;
  args?: Value[];
  contents?: Value[];
  /** Of an array that has no holes, and is either open or frozen. */
  elements?: Value[];
  properties?: Value[];
  /** Left out if it is that of its kind. */
  prototype?: Value;
  /** For each class that gives it private members, nearest first: the class, and then their values. */
  privates?: Value[][];
  isClosed?: true;
}

/** Leaves out the properties that the engine gives every object of the kind. */
export function savedKeys(value: object, kind: string): PropertyKey[] {
  const keys = Reflect.ownKeys(value);
  if (kind === 'function') return keys.filter((key) => key !== 'length' && key !== 'name');
  return kind.endsWith('Error') ? keys.filter((key) => key !== 'stack') : keys;
}
