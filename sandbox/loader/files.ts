import { posix } from 'node:path';
import { LIMITS } from '../../policy/limits.ts';
import type { ModFiles } from '../bundle.ts';
import { Refusal } from './refusal.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A file's text, less its byte order mark. */
export function textOf(files: ModFiles, file: string): string {
  const bytes = files.get(file);
  if (!bytes) throw new Refusal({ file, message: 'the file is missing' });
  if (bytes.length > LIMITS.sourceBytes) {
    throw new Refusal({ file, message: `the file is over ${LIMITS.sourceBytes} bytes (sourceBytes)` });
  }
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Refusal({ file, message: 'the file is not UTF-8 text: save it as UTF-8' });
  }
}

/** The path from the mod's root that `path` names from `folder`, or nothing if it leads out of the mod. */
export function pathFrom(folder: string, path: string): string | undefined {
  const joined = posix.join(folder, path.normalize()).replace(/\/$/, '');
  return posix.isAbsolute(path) || joined.split('/')[0] === '..' ? undefined : joined;
}
