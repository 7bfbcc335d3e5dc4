import { createHash } from 'node:crypto';
import type { ModFiles } from '../bundle.ts';
import { listFiles } from './run-bits.ts';

/** Names a version of a mod: SHA-256 over its paths, contents and run bits, whatever their order. */
export function digestOf(files: ModFiles): string {
  const hash = createHash('sha256');
  for (const { path, bytes, isExecutable } of listFiles(files).toSorted((a, b) =>
    a.path < b.path ? -1 : 1,
  )) {
    hash.update(JSON.stringify([path, bytes.length, ...(isExecutable ? [true] : [])])).update(bytes);
  }
  return hash.digest('hex');
}
