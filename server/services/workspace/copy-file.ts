import type { BigIntStats } from 'node:fs';
import { chmod, type FileHandle, open, utimes } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import type { Name } from './folder.ts';

export async function keepLook(path: Name, { mode, atime, mtimeNs }: BigIntStats): Promise<void> {
  await utimes(path, atime, Number(mtimeNs / 1000n) / 1e6);
  // Never set-user-id: root may be making this copy.
  await chmod(path, Number(mode) & 0o777);
}

/** Makes the new file `path`, where no process can reach it. Resolves to its size. */
export async function copyFile(source: FileHandle, path: Name): Promise<number> {
  const stats = await source.stat({ bigint: true });
  const size = Number(stats.size);
  await using target = await open(path, 'wx', 0o600);
  // Only as much as it had, since a process may write for ever.
  const content = size === 0 ? [] : source.createReadStream({ end: size - 1 });
  await pipeline(content, target.createWriteStream({ flush: true }));
  await keepLook(path, stats);
  return size;
}
