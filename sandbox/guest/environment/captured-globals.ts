/**
 * The built-ins that the prelude and its libraries name. The build binds each to a constant of the
 * same name, so a mod that reassigns `globalThis.JSON` changes its own world only.
 */
export const CAPTURED_GLOBALS: string[] = `
  Object Function Array Boolean Number BigInt String Symbol Date RegExp Promise Proxy
  Map Set WeakMap WeakSet Iterator JSON Math Reflect Intl
  Error AggregateError EvalError RangeError ReferenceError SuppressedError SyntaxError TypeError URIError
  ArrayBuffer DataView Int8Array Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array
  Uint32Array Float16Array Float32Array Float64Array BigInt64Array BigUint64Array
  isFinite isNaN parseFloat parseInt decodeURI decodeURIComponent encodeURI encodeURIComponent escape unescape
`
  .trim()
  .split(/\s+/);
