// Which of a mod's files are executable. As in git, a file has one run bit: its owner's.
import type { ModFiles } from '../bundle.ts';

export interface ModFile {
  path: string;
  bytes: Uint8Array;
  isExecutable: boolean;
}

/** The set is a property of the map, so that whatever holds the files holds their run bits too. */
type WithRunBits = ModFiles & { readonly executables?: ReadonlySet<string> };

export const hasRunBit = (mode: number): boolean => (mode & 0o100) !== 0;

export function modFilesOf(list: readonly ModFile[]): ModFiles {
  const files = new Map(list.map(({ path, bytes }) => [path, bytes]));
  const executables = new Set(list.filter((file) => file.isExecutable).map(({ path }) => path));
  return executables.size > 0 ? Object.assign(files, { executables }) : files;
}

export const listFiles = (files: WithRunBits): ModFile[] =>
  [...files].map(([path, bytes]) => ({ path, bytes, isExecutable: files.executables?.has(path) === true }));

/**
 * Whether a copy on disk gets the run bit. A version with no run bit at all may have lost them, on Windows, in a
 * browser or in a release that stored none, so each of its files may be run.
 */
export const mayRun = ({ executables }: WithRunBits, path: string): boolean => executables?.has(path) ?? true;
