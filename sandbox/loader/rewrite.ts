import { decodedMappings, encodedMappings, type SourceMapSegment, TraceMap } from '@jridgewell/trace-mapping';
import type { SourceFile } from './source-file.ts';

/** Code in place of a stretch of one line. */
export interface Rewrite {
  file: SourceFile;
  range: [number, number];
  start: { line: number; column: number };
  code: string;
}

function shifted(segments: SourceMapSegment[], inOrder: Rewrite[] = []): SourceMapSegment[] {
  let [passed, growth] = [0, 0];
  return segments.map((segment) => {
    for (let next = inOrder[passed]; next && next.start.column < segment[0]; next = inOrder[++passed])
      growth += next.code.length - (next.range[1] - next.range[0]);
    return segment.with(0, segment[0] + growth) as SourceMapSegment;
  });
}

/** A file's code after rewrites that do not overlap, and the mappings that then lead back to its source. */
export function rewritten(file: SourceFile, rewrites: Rewrite[]): { code: string; mappings: string } {
  const inOrder = rewrites.toSorted((a, b) => a.range[0] - b.range[0] || a.range[1] - b.range[1]);
  const pieces = inOrder.map(
    ({ range, code }, at) => file.code.slice(inOrder[at - 1]?.range[1] ?? 0, range[0]) + code,
  );
  const byLine = Map.groupBy(inOrder, ({ start }) => start.line - 1);
  const mappings = decodedMappings(file.trace).map((segments, line) => shifted(segments, byLine.get(line)));
  return {
    code: pieces.join('') + file.code.slice(inOrder.at(-1)?.range[1] ?? 0),
    mappings: encodedMappings(new TraceMap({ version: 3, sources: [], names: [], mappings })),
  };
}
