// The parts of a plugin that are JSON: each has a default file, and the manifest may name more or hold them.
import { posix } from 'node:path';
import { asData, type Data, isData } from '../../policy/shapes.ts';
import type { Finding, ModFiles } from '../bundle.ts';
import { pathFrom } from './files.ts';
import { type JsonFile, readJson } from './json-file.ts';
import { Refusal } from './refusal.ts';
import { isSourcePath, SOURCE_SUFFIXES } from './source-file.ts';

export interface Parts {
  /** The hooks module's path from the mod's root. */
  entry: string | undefined;
  /** Settings hooks by event, one table for each place that declares some. */
  hooks: Data[];
  mcpServers: [name: string, server: Data][];
  /** Packed MCP servers, by path or URL. */
  mcpBundles: string[];
  lspServers: [name: string, server: unknown][];
  monitors: unknown[];
  warnings: Finding[];
}

const isMcpBundle = (path: string): boolean => /\.(mcpb|dxt)$/.test(path);

export const declaredIn = (manifest: JsonFile, field: string): unknown[] =>
  [asData(manifest.value)[field] ?? []].flat();

const pathsIn = (manifest: JsonFile, field: string): string[] =>
  declaredIn(manifest, field).filter((item) => typeof item === 'string');

/** The file that a field of the manifest names. */
export function namedFile(files: ModFiles, manifest: JsonFile, field: string, written: string): string {
  const path = pathFrom('.', written);
  if (path !== undefined && files.has(path)) return path;
  throw new Refusal(manifest.at([field], `"${written}" is not a file of the mod`));
}

async function readPart(
  files: ModFiles,
  manifest: JsonFile,
  field: string,
  usual: string,
): Promise<JsonFile[]> {
  const named = pathsIn(manifest, field)
    .filter((path) => !isMcpBundle(path))
    .map((path) => namedFile(files, manifest, field, path));
  const read: JsonFile[] = [];
  for (const path of new Set(files.has(usual) ? [usual, ...named] : named))
    read.push(await readJson(files, path));
  return read;
}

function entryOf(files: ModFiles, file: JsonFile): string | undefined {
  const { hooks, modules = [] } = asData(file.value);
  const refuse = (message: string): Refusal => new Refusal(file.at(['modules'], message));
  if (hooks !== undefined && !isData(hooks)) throw new Refusal(file.at(['hooks'], 'must be an object'));
  if (!Array.isArray(modules) || modules.length > 1) throw refuse('must be a list of one path');
  const [written]: unknown[] = modules;
  if (written === undefined && hooks !== undefined) return undefined;
  if (typeof written !== 'string') throw refuse('must be a list of one path, unless the file has "hooks"');
  const path = pathFrom(posix.dirname(file.path), written);
  if (path === undefined) throw refuse(`"${written}" is outside the mod`);
  if (!isSourcePath(path)) throw refuse(`"${written}" must end in one of ${SOURCE_SUFFIXES.join(' ')}`);
  if (!files.has(path)) throw refuse(`"${written}" is not a file of the mod`);
  return path;
}

function soleEntryOf(files: ModFiles, hooksFiles: JsonFile[]): string | undefined {
  const [first, second] = hooksFiles.filter((file) => entryOf(files, file) !== undefined);
  if (first && second) {
    throw new Refusal(second.at(['modules'], `a mod has one hooks module, and ${first.path} names one too`));
  }
  return first && entryOf(files, first);
}

function serversIn(file: JsonFile, keys: string[], table: unknown): [string, Data][] {
  if (!isData(table)) throw new Refusal(file.at(keys, 'must be an object of MCP servers by name'));
  return Object.entries(table).map(([name, server]) => {
    if (isData(server) && typeof (server.url ?? server.command) === 'string') return [name, server];
    throw new Refusal(file.at([...keys, name], 'an MCP server needs a "url" or a "command"'));
  });
}

function serversOfFile(file: JsonFile): [string, Data][] {
  const { mcpServers } = asData(file.value);
  return mcpServers === undefined
    ? serversIn(file, [], file.value)
    : serversIn(file, ['mcpServers'], mcpServers);
}

const startsWithBom = (bytes: Uint8Array | undefined): boolean => bytes?.[0] === 0xef;

export async function readParts(files: ModFiles, manifest: JsonFile): Promise<Parts> {
  const inline = (field: string): Data[] => declaredIn(manifest, field).filter(isData);
  const hooksFiles = await readPart(files, manifest, 'hooks', 'hooks/hooks.json');
  const mcpFiles = await readPart(files, manifest, 'mcpServers', '.mcp.json');
  const lspFiles = await readPart(files, manifest, 'lspServers', '.lsp.json');
  const monitorFiles = await readPart(files, manifest, 'monitors', 'monitors/monitors.json');
  return {
    entry: soleEntryOf(files, hooksFiles),
    hooks: [...hooksFiles.map(({ value }) => asData(asData(value).hooks)), ...inline('hooks')],
    mcpServers: [
      ...mcpFiles.flatMap(serversOfFile),
      ...inline('mcpServers').flatMap((table) => serversIn(manifest, ['mcpServers'], table)),
    ],
    mcpBundles: pathsIn(manifest, 'mcpServers').filter(isMcpBundle),
    lspServers: [...lspFiles.map(({ value }) => asData(value)), ...inline('lspServers')].flatMap((table) =>
      Object.entries(table),
    ),
    monitors: [...monitorFiles.flatMap(({ value }) => value), ...inline('monitors')],
    warnings: hooksFiles
      .filter(({ path }) => startsWithBom(files.get(path)))
      .map((file) => file.at([], 'the file starts with a byte order mark, which Claude Code refuses here')),
  };
}
