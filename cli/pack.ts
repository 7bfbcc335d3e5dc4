// What `modhost push` uploads.
import { readFile, stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { ModhostError } from '../policy/errors.ts';
import { LIMITS } from '../policy/limits.ts';
import { readModFolder } from '../sandbox/loader/folder.ts';
import { listFiles } from '../sandbox/loader/run-bits.ts';

async function packFolder(folder: string): Promise<Buffer> {
  const tar = (await import('tar-stream')).pack();
  for (const { path, bytes, isExecutable } of listFiles(await readModFolder(folder)))
    tar.entry({ name: path, mode: isExecutable ? 0o755 : 0o644 }, Buffer.from(bytes));
  tar.finalize();
  return buffer(tar.pipe(createGzip()));
}

export async function archiveAt(path: string): Promise<Buffer> {
  const stats = await stat(path);
  if (stats.isDirectory()) return packFolder(path);
  if (stats.size > LIMITS.archiveBytes)
    throw new ModhostError('TOO_LARGE', `${path} is over ${LIMITS.archiveBytes} bytes (archiveBytes).`);
  const bytes = await readFile(path);
  const { isArchive } = await import('../server/uploads/upload.ts');
  if (!isArchive(bytes)) throw new ModhostError('MOD_INVALID', `${path} is no folder, zip or tar.gz.`);
  return bytes;
}
