// Re-entry follows the async context, which the guest carries in `then`. A native `await` goes around `then`, so
// each one is made to carry it too. That is far cheaper than compiling it away, which makes a generator a call.
import type { Node } from 'estree';
import type { Rewrite } from './rewrite.ts';
import type { SourceFile } from './source-file.ts';

export const CARRY_NAME = '__modhost_carry';

const KEYWORD = 'await';

/** An async generator also waits where it yields. */
const awaitsUnseen = (node: Node): boolean =>
  ('generator' in node && node.generator === true && node.async === true) ||
  (node.type === 'ForOfStatement' && node.await) ||
  (node.type === 'VariableDeclaration' && node.kind === 'await using');

/** A file that has the name could catch what is awaited, and some of that is a `$`. */
const canCarry = (file: SourceFile): boolean =>
  !file.code.includes(CARRY_NAME) && !file.nodes().some(awaitsUnseen);

function carried(file: SourceFile, { range: [from, to] = [0, 0], loc }: Node): Rewrite[] {
  if (!loc) return [];
  return [
    { file, range: [from, from + KEYWORD.length], start: loc.start, code: `${KEYWORD} ${CARRY_NAME}(` },
    { file, range: [to, to], start: loc.end, code: ')' },
  ];
}

/** Nothing if some `await` cannot be reached. They must then all be compiled away. */
export function carriedAwaits(files: SourceFile[]): Rewrite[] | undefined {
  if (!files.every(canCarry)) return undefined;
  const awaitsIn = (file: SourceFile): IteratorObject<Rewrite> =>
    file.nodes().flatMap((node) => (node.type === 'AwaitExpression' ? carried(file, node) : []));
  return files.values().flatMap(awaitsIn).toArray();
}
