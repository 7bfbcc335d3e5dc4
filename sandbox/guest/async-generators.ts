// oxlint-disable-next-line typescript/unbound-method -- always called with a receiver
const { toString } = Function.prototype;

const QUOTED = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`/gs;

// esbuild turns an async generator into a plain function whose whole body is one call of its helper, and
// moves every parameter that is more than a name or a constant into that call.
const LOWERED = /^[^=({[]*(?:\[.*?\])?\([^()]*\)\s*\{\s*return __asyncGenerator\d*\(this,/;

export function isAsyncGenerator(fn: unknown): boolean {
  if (typeof fn !== 'function') return false;
  if (Reflect.get(fn, Symbol.toStringTag) === 'AsyncGeneratorFunction') return true;
  return LOWERED.test(toString.call(fn).replace(QUOTED, '_'));
}
