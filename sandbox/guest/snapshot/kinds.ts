// The kinds of object that a snapshot can hold, by what they have besides their properties.
import { AbortController, isListenedTo } from '../environment/abort.ts';
import { nativeThen } from '../scope.ts';
import { RecordingProxy, wrappers } from './wrappers.ts';

// Each kind reads only objects of its own, and makes them from what it read.
// oxlint-disable-next-line typescript/no-explicit-any
type Any = any;

export interface Kind {
  /** What `make` needs. */
  args?(value: Any): unknown[];
  make(...args: Any[]): object;
  /** What `fill` needs. Unlike `args`, it may lead back to the object. */
  contents?(value: Any): unknown[];
  fill?(value: Any, contents: Any[]): void;
  /** What it holds that cannot be saved. */
  problem?(value: Any): string | undefined;
  /** About how many characters it takes, for one that may be too large to read. */
  size?(value: Any): number;
  /** Its own properties are the engine's or a library's, and are left out. */
  isOpaque?: true;
  /** The object that a new load made can take the saved contents. */
  isReusable?: true;
}

const realm = globalThis as Any;
const resolvers = new WeakMap<object, PromiseWithResolvers<unknown>>();
const outcomes = new WeakMap<object, [isFulfilled: boolean, value: unknown] | undefined>();

/** A promise tells its state only to a reaction. This is true if it has just been given one. */
export function watch(promise: Promise<unknown>): boolean {
  if (outcomes.has(promise)) return false;
  outcomes.set(promise, undefined);
  void nativeThen.call(
    promise,
    (value) => void outcomes.set(promise, [true, value]),
    (error) => void outcomes.set(promise, [false, error]),
  );
  return true;
}

export const isSettled = (promise: object): boolean => outcomes.get(promise) !== undefined;

function eachPair(contents: unknown[], take: (key: Any, value: unknown) => void): void {
  for (let at = 0; at < contents.length; at += 2) take(contents[at], contents[at + 1]);
}

const madeFrom = (name: string, args: Kind['args']): Kind => ({
  args,
  make: (...given) => new realm[name](...given),
  isOpaque: true,
});

const view = (name: string): Kind =>
  madeFrom(name, ({ buffer, byteOffset, byteLength, length = byteLength }) => [buffer, byteOffset, length]);

const formatter = (name: string): Kind => ({
  args: (value) => [JSON.stringify(value.resolvedOptions())],
  make(text: string) {
    const options = JSON.parse(text);
    return new realm.Intl[name](options.locale, options);
  },
  isOpaque: true,
});

const temporal = (name: string): Kind => ({
  args: (value) => [String(value)],
  make: (text) => realm.Temporal[name].from(text),
});

const named = (names: string, kindOf: (name: string) => Kind, prefix = ''): Record<string, Kind> =>
  Object.fromEntries(names.split(' ').map((name) => [prefix + name, kindOf(name)]));

const ERROR: Kind = {
  make: () => new Error(),
  contents: (error: Error) => [error.stack],
  fill: (error: Error, [stack]) => void (error.stack = stack),
  isReusable: true,
};

/** By the name of the built-in class. */
export const KINDS: Record<string, Kind> = {
  Object: { make: () => ({}), isReusable: true },
  Array: { make: () => [], size: ({ length }: unknown[]) => length, isReusable: true },
  Map: {
    make: () => new Map(),
    contents: (map) => [...Map.prototype.entries.call(map)].flat(),
    fill(map, contents) {
      Map.prototype.clear.call(map);
      eachPair(contents, (key, value) => Map.prototype.set.call(map, key, value));
    },
    size: (map) => 8 * Reflect.get(Map.prototype, 'size', map),
    isReusable: true,
  },
  Set: {
    make: () => new Set(),
    contents: (set) => [...Set.prototype.values.call(set)],
    fill(set, contents) {
      Set.prototype.clear.call(set);
      for (const value of contents) Set.prototype.add.call(set, value);
    },
    size: (set) => 2 * Reflect.get(Set.prototype, 'size', set),
    isReusable: true,
  },
  // The walk finds their contents, by trying each object that it has met as a key.
  WeakMap: {
    make: () => new WeakMap(),
    fill: (map, contents) => eachPair(contents, (key, value) => WeakMap.prototype.set.call(map, key, value)),
  },
  WeakSet: {
    make: () => new WeakSet(),
    fill: (set, contents) => eachPair(contents, (key) => WeakSet.prototype.add.call(set, key)),
  },
  Date: {
    make: () => new realm.Date(),
    contents: (date) => [Date.prototype.getTime.call(date)],
    fill: (date, [time]) => void Date.prototype.setTime.call(date, time),
    isReusable: true,
  },
  RegExp: {
    args: ({ source, flags }) => [source, flags],
    make: (source, flags) => new RegExp(source, flags),
  },
  Promise: {
    make() {
      const settling = Promise.withResolvers();
      resolvers.set(settling.promise, settling);
      return settling.promise;
    },
    contents: (promise) => outcomes.get(promise) ?? [],
    fill(promise, [isFulfilled, value]) {
      watch(promise);
      resolvers.get(promise)?.[isFulfilled ? 'resolve' : 'reject'](value);
    },
  },
  Proxy: {
    args: (proxy) => wrappers.get(proxy)?.args ?? [],
    make: (target, handler) => new RecordingProxy(target, handler),
    isOpaque: true,
  },
  Bound: {
    args: (bound) => wrappers.get(bound)?.args ?? [],
    make: (target, self, ...args) => Function.prototype.bind.call(target, self, ...args),
    isOpaque: true,
  },
  ArrayBuffer: {
    args: (buffer) => [new Uint8Array(buffer).toBase64()],
    make: (text) => Uint8Array.fromBase64(text).buffer,
    size: ({ byteLength }) => byteLength,
  },
  AbortController: {
    make: () => new AbortController(),
    contents: ({ signal }) => [signal.reason],
    problem: ({ signal }) =>
      isListenedTo(signal) ? 'an AbortController whose signal has listeners' : undefined,
    fill(controller, [reason]) {
      if (reason !== undefined) controller.abort(reason);
    },
  },
  URL: madeFrom('URL', ({ href }) => [href]),
  URLSearchParams: madeFrom('URLSearchParams', (params) => [String(params)]),
  TextEncoder: madeFrom('TextEncoder', () => []),
  TextDecoder: {
    args: ({ fatal, ignoreBOM }) => [fatal, ignoreBOM],
    make: (fatal, ignoreBOM) => new realm.TextDecoder('utf-8', { fatal, ignoreBOM }),
    isOpaque: true,
  },
  ...named(
    'Error AggregateError EvalError RangeError ReferenceError SyntaxError TypeError URIError',
    () => ERROR,
  ),
  ...named(
    'DataView Int8Array Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array',
    view,
  ),
  ...named('Float16Array Float32Array Float64Array BigInt64Array BigUint64Array', view),
  ...named(
    'Collator DateTimeFormat DisplayNames DurationFormat ListFormat NumberFormat PluralRules RelativeTimeFormat Segmenter',
    formatter,
    'Intl.',
  ),
  ...named('Duration Instant PlainDate PlainDateTime PlainTime ZonedDateTime', temporal, 'Temporal.'),
};

/** Whether it is the prototype of a class, and no instance of the classes above. */
export const isPrototype = (value: object): boolean =>
  Object.hasOwn(value, 'constructor') && value.constructor?.prototype === value;

/** The nearest built-in class that it inherits from. Built-ins are frozen, and a mod's classes seldom are. */
export function builtInOf(value: object): { name: string; prototype: object | null } {
  let prototype = Object.getPrototypeOf(value) as object | null;
  while (prototype && Object.isExtensible(prototype))
    prototype = Object.getPrototypeOf(prototype) as object | null;
  if (!prototype || prototype === Object.prototype) return { name: 'Object', prototype: Object.prototype };
  const tag: unknown = Reflect.get(prototype, Symbol.toStringTag, value);
  const name =
    typeof tag === 'string' ? tag : isPrototype(prototype) ? prototype.constructor.name : 'unknown';
  return { name, prototype };
}
