// Re-entry follows the async context, which the guest carries in `then`. A native `await` goes around `then`, so
// each one is made to carry it too. That is far cheaper than compiling it away, which makes a generator a call.
import type { Node } from 'estree';
import type { Rewrite } from './rewrite.ts';
import { callOf, spelling } from './scan/syntax.ts';
import type { SourceFile } from './source-file.ts';

export const CARRY_NAME = '__modhost_carry';

const KEYWORD = 'await';

/** An async generator also waits where it yields. */
const awaitsUnseen = (node: Node): boolean =>
  ('generator' in node && node.generator === true && node.async === true) ||
  (node.type === 'ForOfStatement' && node.await) ||
  (node.type === 'VariableDeclaration' && node.kind === 'await using');

/** V8 calls a thenable's `then` in a job that nothing carries into, after whichever hook ran last. */
function mayMakeThenable(file: SourceFile, node: Node): boolean {
  if (spelling(node) !== 'then') return false;
  const parent = file.parentOf(node);
  return parent.type !== 'MemberExpression' || !callOf(file, parent);
}

/** A file that has the name could catch what is awaited, and some of that is a `$`. */
const canCarry = (file: SourceFile): boolean =>
  !file.code.includes(CARRY_NAME) &&
  !file.nodes().some((node) => awaitsUnseen(node) || mayMakeThenable(file, node));

function carried(file: SourceFile, { range: [from, to] = [0, 0] }: Node): Rewrite[] {
  return [
    { file, range: [from, from + KEYWORD.length], code: `${KEYWORD} ${CARRY_NAME}(` },
    { file, range: [to, to], code: ')' },
  ];
}

/** Nothing if the context could be lost all the same. Every `await` must then be compiled away. */
export function carriedAwaits(files: SourceFile[]): Rewrite[] | undefined {
  if (!files.every(canCarry)) return undefined;
  const awaitsIn = (file: SourceFile): IteratorObject<Rewrite> =>
    file.nodes().flatMap((node) => (node.type === 'AwaitExpression' ? carried(file, node) : []));
  return files.values().flatMap(awaitsIn).toArray();
}
