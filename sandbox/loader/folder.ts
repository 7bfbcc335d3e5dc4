import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, relative, sep } from 'node:path';
import { messageOf, ModhostError } from '../../policy/errors.ts';
import type { ModFiles } from '../bundle.ts';
import { hasRunBit, type ModFile, modFilesOf } from './run-bits.ts';
import { isLeftOut, sizeProblem } from './whole-mod.ts';

function isWithin(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route.split(sep)[0] !== '..' && !isAbsolute(route);
}

async function readTree(root: string): Promise<ModFiles> {
  const files: ModFile[] = [];
  let byteCount = 0;
  let folderCount = 0;

  function requireRoom(count: number): void {
    const problem = sizeProblem(count, byteCount);
    if (problem) throw new ModhostError('LIMIT_EXCEEDED', `${root} is too large: ${problem}`);
  }

  async function readFolder(folder: string, prefix: string, above: string[]): Promise<void> {
    // Links can multiply folders without adding a file.
    requireRoom(++folderCount);
    for (const name of (await readdir(folder)).toSorted()) {
      const path = prefix + name.normalize();
      if (isLeftOut(path)) continue;
      // A link may lead nowhere, as an editor's lock file does.
      const target = await realpath(join(folder, name)).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== 'ENOENT' && error.code !== 'ELOOP') throw error;
      });
      if (!target || !isWithin(root, target) || above.includes(target)) continue;
      const stats = await stat(target);
      if (stats.isDirectory()) await readFolder(target, `${path}/`, [...above, target]);
      if (!stats.isFile()) continue;
      byteCount += stats.size;
      requireRoom(files.length + 1);
      files.push({ path, bytes: await readFile(target), isExecutable: hasRunBit(stats.mode) });
    }
  }

  await readFolder(root, '', [root]);
  return modFilesOf(files);
}

/** Reads a mod's regular files. A link is followed only to somewhere inside the mod. */
export async function readModFolder(dir: string): Promise<ModFiles> {
  try {
    return await readTree(await realpath(dir));
  } catch (error) {
    if (error instanceof ModhostError) throw error;
    throw new ModhostError('MOD_INVALID', `cannot read the mod in ${dir}: ${messageOf(error)}`);
  }
}
