// esbuild's async generator helper resumes every `await` that follows a `return()` with another return, so
// a `finally` block stops at its first `await`. Only the `await` inside a `yield*` should resume that way.
const RESUMPTION = /(?<=resume\d*\()(k\d*) ?=== ?"return"(?= ?\? ?\1 ?: ?"next", ?(v\d*)\[1\])/;

/** Mends code that was compiled with `LOWER_ASYNC`. Columns shift on the helper's own line. */
export const mendLowering = (code: string): string => code.replace(RESUMPTION, '$& && $2[1]');
