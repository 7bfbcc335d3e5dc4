import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { configFolder, isLocalhost, KEYS_FILE, readUrl } from '../clients/claude-code/options.ts';
import { managedSettingsFile, PLUGIN_ID } from '../clients/claude-code/settings.ts';
import { Modhost } from '../clients/sdk/index.ts';
import { messageOf, ModhostError } from '../policy/errors.ts';
import { asData, type Data, ownValue } from '../policy/shapes.ts';
import { printable } from './terminal.ts';

const LOCAL_URL = 'http://127.0.0.1:7420';

export const ownFolder = (): string => configFolder(homedir(), process.env.XDG_CONFIG_HOME);
const keysFile = (): string => join(ownFolder(), KEYS_FILE);

async function readJson(path: string): Promise<Data> {
  const text = await readFile(path, 'utf8').catch((error: NodeJS.ErrnoException) =>
    error.code === 'ENOENT' ? '{}' : Promise.reject(error),
  );
  try {
    return asData(JSON.parse(text.trim()));
  } catch {
    // The parser's own message would quote a key.
    throw new ModhostError('BAD_CONFIG', `${path} is not JSON. Mend it or delete it.`);
  }
}

/** The server that was named, or else the one in this machine's managed settings, or else a local one. */
export async function serverUrl(given: string | undefined): Promise<string> {
  const managed = async (): Promise<unknown> => {
    const { pluginConfigs } = await readJson(managedSettingsFile(process.platform));
    return asData(asData(asData(pluginConfigs)[PLUGIN_ID]).options).url;
  };
  const named = given ?? (await managed());
  const url = readUrl(typeof named === 'string' ? named : LOCAL_URL);
  if (url.startsWith('http:') && !isLocalhost(new URL(url)))
    console.error(`Warning: ${url} is plain HTTP, so keys, prompts and tool results travel in the clear.`);
  return url;
}

export const hasStoredKey = async (url: string): Promise<boolean> =>
  ownValue(await readJson(keysFile()), url) !== undefined;

async function store(url: string, key: string): Promise<void> {
  const keys = { ...(await readJson(keysFile())), [url]: key };
  await mkdir(ownFolder(), { recursive: true, mode: 0o700 });
  const draft = `${keysFile()}.${process.pid}`;
  await writeFile(draft, `${JSON.stringify(keys, null, 2)}\n`, { mode: 0o600, flag: 'wx' });
  await rename(draft, keysFile());
}

/** Stores a client key. An admin's key is never stored: with `user`, it makes a client key for that person. */
export async function signIn(url: string, key: string, user: string | undefined): Promise<string> {
  let client: { key: string; user?: string };
  try {
    const server = new Modhost({ url, key });
    const me = await server.request<{ role: string; user?: string }>('GET', '/v1/me');
    if (me.role !== 'client' && user === undefined)
      throw new Error(
        `That is an ${me.role} key, and the bridge takes a client key only. Add --user NAME to make one.`,
      );
    const body = { role: 'client', user, label: 'Claude Code' };
    client =
      me.role === 'client' ? { key, user: me.user } : await server.request('POST', '/v1/keys', { body });
  } catch (error) {
    throw new ModhostError('BAD_CONFIG', messageOf(error));
  }
  await store(url, client.key);
  return printable(`Signed in to ${url} as ${client.user}. The client key is in ${keysFile()}.`);
}

/** Reads one line, and does not echo it. */
async function askForKey(url: string): Promise<string> {
  const terminal = process.stdin.isTTY;
  const output = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output, terminal });
  if (terminal) process.stderr.write(`Your client key for ${url}: `);
  const { value = '' } = (await lines[Symbol.asyncIterator]().next()) as { value?: string };
  lines.close();
  if (terminal) process.stderr.write('\n');
  return value;
}

export async function login(flags: { url?: string; user?: string }): Promise<number> {
  const url = await serverUrl(flags.url);
  const key = (process.env.MODHOST_KEY || (await askForKey(url))).trim();
  if (key === '') throw new ModhostError('BAD_CONFIG', 'Give your key on standard input, or in MODHOST_KEY.');
  console.log(await signIn(url, key, flags.user));
  return 0;
}
