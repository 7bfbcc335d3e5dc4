// Every way to upload a mod gives the same files, and so the same digest, as reading its folder.
import { messageOf, ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { ModFiles } from '../../sandbox/bundle.ts';
import type { ModFile } from '../../sandbox/loader/run-bits.ts';
import { badEntry, Intake, modIn, requireEntryRoom, tooLarge } from './intake.ts';
import { readTarGz } from './tar.ts';
import { readZip } from './zip.ts';

const FORMATS = [
  { name: 'zip', magic: /^504b(0304|0506)/, read: readZip },
  { name: 'tar.gz', magic: /^1f8b/, read: readTarGz },
];

const formatOf = (bytes: Buffer): (typeof FORMATS)[number] | undefined =>
  FORMATS.find(({ magic }) => magic.test(bytes.toString('hex', 0, 4)));

export const isArchive = (bytes: Buffer): boolean => formatOf(bytes) !== undefined;

export async function filesFromArchive(bytes: Buffer): Promise<ModFiles> {
  const format = formatOf(bytes);
  if (!format) throw new ModhostError('MOD_INVALID', 'the upload is neither a zip nor a tar.gz');
  const deadline = AbortSignal.timeout(LIMITS.unpackMs);
  try {
    return modIn(await format.read(bytes, deadline));
  } catch (error) {
    if (error instanceof ModhostError) throw error;
    if (deadline.aborted) throw tooLarge(`it may take ${LIMITS.unpackMs} ms to unpack (unpackMs)`);
    throw new ModhostError('MOD_INVALID', `the ${format.name} is damaged or truncated: ${messageOf(error)}`);
  }
}

type JsonContent = string | { base64: string; executable?: boolean };

function bytesOf(name: string, content: JsonContent): Buffer {
  if (typeof content === 'string') return Buffer.from(content);
  // Buffer.from would drop what it cannot read, and say nothing.
  if (/[^\w+/=\s-]|=[^=\s]/.test(content.base64)) throw badEntry(name, 'is not valid base64');
  return Buffer.from(content.base64, 'base64');
}

export function filesFromJson(files: Record<string, JsonContent>): ModFiles {
  const entries = Object.entries(files);
  requireEntryRoom(entries.length);
  const intake = new Intake();
  const admitted: ModFile[] = [];
  for (const [name, content] of entries) {
    const bytes = bytesOf(name, content);
    const path = intake.admit(name, /[/\\]$/.test(name) ? 'folder' : 'file', bytes.length);
    const isExecutable = typeof content !== 'string' && content.executable === true;
    if (path !== undefined) admitted.push({ path, bytes, isExecutable });
  }
  return modIn(admitted);
}
