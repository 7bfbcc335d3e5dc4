import { readFile, stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import type { Command } from 'commander';
import type { Pushed } from '../../clients/sdk/admin-types.ts';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { shellWord } from '../../policy/shell.ts';
import { describeFinding } from '../../sandbox/bundle.ts';
import { readModFolder } from '../../sandbox/loader/folder.ts';
import { labelledUses } from '../uses.ts';
import { facts } from './output.ts';
import { type Context, onServer, type Report } from './remote.ts';
import { grantAdvice, labelOf, listedUses, shortDigest } from './versions.ts';

const FILES_SHOWN = 10;

async function packFolder(folder: string): Promise<Buffer> {
  const tar = (await import('tar-stream')).pack();
  for (const [name, bytes] of await readModFolder(folder)) tar.entry({ name }, Buffer.from(bytes));
  tar.finalize();
  return buffer(tar.pipe(createGzip()));
}

async function archiveAt(path: string): Promise<Buffer> {
  const stats = await stat(path);
  if (stats.isDirectory()) return packFolder(path);
  if (stats.size > LIMITS.archiveBytes)
    throw new ModhostError('TOO_LARGE', `${path} is over ${LIMITS.archiveBytes} bytes (archiveBytes).`);
  const bytes = await readFile(path);
  const { isArchive } = await import('../../server/uploads/upload.ts');
  if (!isArchive(bytes)) throw new ModhostError('MOD_INVALID', `${path} is no folder, zip or tar.gz.`);
  return bytes;
}

const someOf = (paths: string[]): string =>
  paths.slice(0, FILES_SHOWN).join(', ') +
  (paths.length > FILES_SHOWN ? ` and ${paths.length - FILES_SHOWN} more` : '');

function changesIn(pushed: Pushed): string[] {
  const { previous, changedFiles } = pushed;
  if (!previous) return [];
  if (previous.digest === pushed.digest) return ['Nothing changed since the active version.'];
  const before = labelledUses(previous.uses);
  const uses = Object.entries(labelledUses(pushed.uses)).map(([label, names]): [string, string] => {
    const [now, then] = [new Set(names), new Set(before[label])];
    const added = [...now.difference(then)].map((name) => `+${name}`);
    return [label, [...added, ...[...then.difference(now)].map((name) => `-${name}`)].join(' ')];
  });
  const files = Object.entries(changedFiles ?? {}).map(([how, paths]): [string, string] => [
    how,
    someOf(paths),
  ]);
  return [`Since ${labelOf(previous)}:`, ...facts(Object.fromEntries([...uses, ...files]))];
}

async function pushMod({ api, flags }: Context<{ activate: boolean }>, path: string): Promise<Report> {
  const { activate, tenant } = flags;
  const pushed = await api.request<Pushed>('POST', '/v1/mods', {
    body: await archiveAt(path),
    query: { activate },
  });
  const name = shellWord(pushed.name);
  const step = activate ? `enable ${name}` : `activate ${name} ${shortDigest(pushed.digest)}`;
  const state = pushed.isActive
    ? 'It is active.'
    : `It is not active until: modhost mods ${step}${tenant ? ` --tenant ${tenant}` : ''}`;
  return {
    json: pushed,
    lines: [
      `Pushed ${pushed.name} ${labelOf(pushed)}. ${state}`,
      ...facts(listedUses(pushed)),
      ...changesIn(pushed),
      ...pushed.warnings.map((finding) => `warning: ${describeFinding(finding)}`),
      ...grantAdvice(pushed, tenant),
    ],
  };
}

export const push = (command: Command): Command =>
  command
    .description('store a version of a mod, try it, and activate it')
    .argument('[path]', 'a folder, a zip or a tar.gz', '.')
    .option('--no-activate', 'store and try it, and leave the active version running')
    .action(onServer(pushMod));
