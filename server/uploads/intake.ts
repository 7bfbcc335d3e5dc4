// The rules for what an upload may hold, whatever its format.
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { ModFiles } from '../../sandbox/bundle.ts';
import { type ModFile, modFilesOf } from '../../sandbox/loader/run-bits.ts';
import { isLeftOut, MANIFEST_PATH, sizeProblem } from '../../sandbox/loader/whole-mod.ts';

export type EntryKind = 'file' | 'folder' | 'link' | 'special';

const SHOWN_CHARS = 200;

const quoted = (name: string): string =>
  JSON.stringify(name.length > SHOWN_CHARS ? `${name.slice(0, SHOWN_CHARS)}…` : name);

export const badEntry = (name: string, problem: string): ModhostError =>
  new ModhostError('MOD_INVALID', `${quoted(name)} ${problem}`);

export const tooLarge = (problem: string): ModhostError =>
  new ModhostError('TOO_LARGE', `the upload is too large: ${problem}`);

export function requireEntryRoom(count: number): void {
  if (count <= LIMITS.uploadEntries) return;
  throw tooLarge(
    `it may have ${LIMITS.uploadEntries} entries at most (uploadEntries). Leave out .git and node_modules.`,
  );
}

function pathOf(name: string): string {
  if (name.length > LIMITS.pathChars) {
    throw badEntry(name, `is longer than ${LIMITS.pathChars} characters (pathChars)`);
  }
  if (name.includes('\0') || !name.isWellFormed()) throw badEntry(name, 'is not a valid file name');
  if (/^([/\\]|[a-z]:[/\\])/i.test(name)) throw badEntry(name, 'is an absolute path');
  const parts = name.split(/[/\\]/).filter((part) => part !== '' && part !== '.');
  if (parts.includes('..')) throw badEntry(name, 'has a ".." in it, which could lead out of the mod');
  // macOS writes an accent apart from its letter, and source code has them as one character.
  return parts.join('/').normalize();
}

function requireTree(paths: string[]): void {
  // With the lowest character as separator, what lies beneath a path sorts right after it.
  const sorted = paths.map((path) => `${path.replaceAll('/', '\0')}\0`).toSorted();
  const clash = sorted.find((path, index) => sorted[index + 1]?.startsWith(path));
  if (clash) throw badEntry(clash.slice(0, -1).replaceAll('\0', '/'), 'is both a file and a folder');
}

/** The folders around the mod, as a prefix of every path. */
function wrapperOf(paths: string[]): string {
  const [manifest] = paths
    .filter((path) => `/${path}`.endsWith(`/${MANIFEST_PATH}`))
    .toSorted((a, b) => a.length - b.length);
  const wrapper = manifest?.slice(0, -MANIFEST_PATH.length) ?? '';
  const stray = paths.find((path) => !path.startsWith(wrapper));
  if (stray === undefined) return wrapper;
  throw badEntry(stray, `is outside the mod in ${quoted(wrapper)}. Upload one mod's folder alone.`);
}

/** Judges each entry by its header, so that nothing is unpacked that would be refused. */
export class Intake {
  readonly #paths = new Set<string>();
  #entryCount = 0;
  #byteCount = 0;

  /** The path to keep an entry under, or nothing if it is no part of the mod. */
  admit(name: string, kind: EntryKind, size: number): string | undefined {
    requireEntryRoom(++this.#entryCount);
    const path = pathOf(name);
    if (kind === 'folder' || isLeftOut(path)) return undefined;
    if (kind === 'link') throw badEntry(name, 'is a link. Put the file itself in its place.');
    if (kind === 'special') throw badEntry(name, 'is a device, a pipe or another special file');
    if (path === '') throw badEntry(name, 'is not a valid file name');
    if (this.#paths.has(path)) throw badEntry(name, 'is in the upload twice');
    this.#paths.add(path);
    this.#byteCount += size;
    const problem = sizeProblem(this.#paths.size, this.#byteCount);
    if (problem) throw tooLarge(`${problem}, and ${quoted(name)} goes over`);
    return path;
  }
}

/** Admitted files by their path from the mod's own root. */
export function modIn(admitted: ModFile[]): ModFiles {
  const paths = admitted.map(({ path }) => path).toSorted();
  if (paths.length === 0) throw new ModhostError('MOD_INVALID', 'the upload holds no files of a mod');
  requireTree(paths);
  const wrapper = wrapperOf(paths);
  return modFilesOf(admitted.map((file) => ({ ...file, path: file.path.slice(wrapper.length) })));
}
