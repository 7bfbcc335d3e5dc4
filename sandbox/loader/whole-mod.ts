import { LIMITS } from '../../policy/limits.ts';
import type { ModFiles } from '../bundle.ts';

/** A finding about the whole mod is put down to this file. */
export const MANIFEST_PATH = '.claude-plugin/plugin.json';

/** What tools and file managers leave in a mod's folder, and all that lies beneath it. */
export const isLeftOut = (path: string): boolean =>
  /(^|\/)(\._|(\.git|node_modules|__MACOSX|\.DS_Store|\.claude-plugin\/types)(\/|$))/.test(path);

export function sizeProblem(fileCount: number, byteCount: number): string | undefined {
  if (fileCount > LIMITS.modFiles) return `a mod may have ${LIMITS.modFiles} files at most (modFiles)`;
  if (byteCount > LIMITS.modBytes) return `a mod may hold ${LIMITS.modBytes} bytes at most (modBytes)`;
  return undefined;
}

export const bytesIn = (files: ModFiles): number =>
  files.values().reduce((sum, bytes) => sum + bytes.length, 0);
