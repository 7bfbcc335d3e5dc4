import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import { type Entry, fromBufferPromise, getFileNameLowLevel, type ZipFile } from 'yauzl';
import { messageOf } from '../../policy/errors.ts';
import { hasRunBit, type ModFile } from '../../sandbox/loader/run-bits.ts';
import { badEntry, type EntryKind, Intake, requireEntryRoom } from './intake.ts';

const UTF8_FLAG = 0x800;
const UNIX_KINDS: Record<number, EntryKind> = { 0: 'file', 0o04: 'folder', 0o10: 'file', 0o12: 'link' };

/** Info-ZIP and macOS write UTF-8 names without the flag that says so. */
const nameOf = ({ generalPurposeBitFlag, fileNameRaw, extraFields }: Entry): string =>
  getFileNameLowLevel(
    isUtf8(fileNameRaw) ? UTF8_FLAG : generalPurposeBitFlag,
    fileNameRaw,
    extraFields,
    false,
  );

const kindOf = (name: string, entry: Entry): EntryKind =>
  name.endsWith('/') ? 'folder' : (UNIX_KINDS[entry.externalFileAttributes >>> 28] ?? 'special');

async function admittedIn(zip: ZipFile, signal: AbortSignal): Promise<Map<string, Entry>> {
  requireEntryRoom(zip.entryCount);
  const intake = new Intake();
  const admitted = new Map<string, Entry>();
  let packedBytes = 0;
  for await (const entry of zip.eachEntry()) {
    signal.throwIfAborted();
    const name = nameOf(entry);
    const path = intake.admit(name, kindOf(name, entry), entry.uncompressedSize);
    if (path === undefined) continue;
    if (entry.isEncrypted()) throw badEntry(name, 'is encrypted. Make the zip without a password.');
    // Entries that share their bytes would have them inflated again and again.
    packedBytes += entry.compressedSize;
    if (packedBytes > zip.fileSize) throw badEntry(name, 'overlaps another entry or the end of the zip');
    admitted.set(path, entry);
  }
  return admitted;
}

async function contentOf(zip: ZipFile, entry: Entry): Promise<Buffer> {
  // yauzl stops at the size that the entry declares, but leaves the checksum to its caller.
  const content = await buffer(await zip.openReadStreamPromise(entry));
  if (crc32(content) !== entry.crc32) throw new Error('its checksum is wrong');
  return content;
}

export async function readZip(bytes: Buffer, signal: AbortSignal): Promise<ModFile[]> {
  const zip = await fromBufferPromise(bytes, { decodeStrings: false });
  const files: ModFile[] = [];
  for (const [path, entry] of await admittedIn(zip, signal)) {
    signal.throwIfAborted();
    const content = await contentOf(zip, entry).catch((error: unknown) => {
      throw badEntry(path, `cannot be unpacked: ${messageOf(error)}`);
    });
    files.push({ path, bytes: content, isExecutable: hasRunBit(entry.externalFileAttributes >>> 16) });
  }
  return files;
}
