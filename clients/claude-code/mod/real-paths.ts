// Where a path on this machine leads, with links resolved.
import { absolutePath } from '../../../policy/paths.ts';
import { messageOf } from '../../sdk/errors.ts';
import type { Call } from './engine.ts';

/** A name that does not exist yet lies where its folder leads. A link that leads nowhere has no place. */
export async function resolvePath(call: Call, path: string): Promise<string | undefined> {
  try {
    return (await call<Promise<{ realPath?: string }>>('fs.stat', path, { resolve: true })).realPath;
  } catch (error) {
    const isMissing = path !== '/' && /\bfailed: (ENOENT|ENOTDIR)$/.test(messageOf(error));
    return isMissing ? resolveFolderOf(call, path) : undefined;
  }
}

/** The path with links resolved in all but its last name. */
export async function resolveFolderOf(call: Call, path: string): Promise<string | undefined> {
  const folder = await resolvePath(call, absolutePath(path, '..'));
  return folder && absolutePath(folder, path.slice(path.lastIndexOf('/') + 1));
}
