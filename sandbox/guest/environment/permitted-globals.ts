/**
 * The built-ins that stay on a mod's global object. Whatever else V8 puts there is removed, now or in a
 * later version: WebAssembly and shared memory escape the memory limit, and finalizers run outside any budget.
 */
export const PERMITTED_GLOBALS: string[] = `
  globalThis undefined NaN Infinity eval
  Object Function Array Boolean Number BigInt String Symbol Date RegExp Promise Proxy
  Map Set WeakMap WeakSet Iterator DisposableStack AsyncDisposableStack JSON Math Reflect Intl Temporal
  Error AggregateError EvalError RangeError ReferenceError SuppressedError SyntaxError TypeError URIError
  ArrayBuffer DataView Int8Array Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array
  Uint32Array Float16Array Float32Array Float64Array BigInt64Array BigUint64Array
  isFinite isNaN parseFloat parseInt decodeURI decodeURIComponent encodeURI encodeURIComponent escape unescape
`
  .trim()
  .split(/\s+/);
