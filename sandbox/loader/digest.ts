import { createHash } from 'node:crypto';
import type { ModFiles } from '../bundle.ts';

/** Names a version of a mod: SHA-256 over its paths and contents, whatever their order. */
export function digestOf(files: ModFiles): string {
  const hash = createHash('sha256');
  for (const [path, bytes] of [...files].toSorted(([a], [b]) => (a < b ? -1 : 1))) {
    hash.update(JSON.stringify([path, bytes.length])).update(bytes);
  }
  return hash.digest('hex');
}
