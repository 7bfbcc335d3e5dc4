import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { LIMITS } from '../../policy/limits.ts';
import { hasRunBit, type ModFile } from '../../sandbox/loader/run-bits.ts';
import { badEntry, type EntryKind, Intake, tooLarge } from './intake.ts';

const BLOCK_BYTES = 512;
const KINDS: Record<string, EntryKind> = {
  file: 'file',
  'contiguous-file': 'file',
  directory: 'folder',
  link: 'link',
  symlink: 'link',
};

function requireUnpackRoom(byteCount: number): void {
  if (byteCount <= LIMITS.unpackedBytes) return;
  throw tooLarge(
    `it may unpack to ${LIMITS.unpackedBytes} bytes at most (unpackedBytes). Leave out .git and node_modules.`,
  );
}

export async function readTarGz(bytes: Buffer, signal: AbortSignal): Promise<ModFile[]> {
  const tar = extract();
  const intake = new Intake();
  const files: ModFile[] = [];
  let unpackedBytes = 0;
  let lastEntryEnd = 0;

  async function* metered(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) {
      unpackedBytes += chunk.length;
      requireUnpackRoom(unpackedBytes);
      // tar-stream parses an extended header in one go, in time that can grow with its square.
      if (unpackedBytes - lastEntryEnd > LIMITS.tarHeaderBytes) {
        throw tooLarge(`a tar may have ${LIMITS.tarHeaderBytes} bytes between two files (tarHeaderBytes)`);
      }
      yield chunk;
    }
  }

  async function readEntries(): Promise<void> {
    for await (const entry of tar) {
      const { name, type, size, mode } = entry.header;
      const kind = KINDS[type] ?? 'special';
      lastEntryEnd = entry.offset + BLOCK_BYTES + (kind === 'folder' ? 0 : size);
      const path = intake.admit(name, kind, size);
      requireUnpackRoom(lastEntryEnd);
      if (path === undefined) entry.resume();
      else if (path.includes('\uFFFD')) throw badEntry(name, 'has a name that is not UTF-8');
      else files.push({ path, bytes: await buffer(entry), isExecutable: hasRunBit(mode) });
    }
  }

  const unpacking = pipeline([bytes], createGunzip(), metered, tar, { signal });
  await Promise.all([unpacking, readEntries()]);
  return files;
}
