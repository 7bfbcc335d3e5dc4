import { asData, ownValue } from '../../../policy/shapes.ts';
import { configFolder, KEYS_FILE } from '../options.ts';
import type { Call } from './engine.ts';

export async function keysFile(call: Call): Promise<string> {
  const home = await call<Promise<string>>('env.get HOME');
  return `${configFolder(home, await call<Promise<string | undefined>>('env.get XDG_CONFIG_HOME'))}/${KEYS_FILE}`;
}

/** A key is stored under its server's address, so that changing `url` sends it nowhere else. */
export async function storedKey(call: Call, url: string): Promise<string> {
  const path = await keysFile(call);
  const text = (await call<Promise<boolean>>('fs.exists', path))
    ? await call<Promise<string>>('fs.read', path)
    : '{}';
  let keys: unknown;
  try {
    keys = JSON.parse(text.trim());
  } catch {
    // The parser's own message would quote the file.
    throw new Error(`${path} is not JSON. Delete it, and run \`modhost login\`.`);
  }
  const key = ownValue(asData(keys), url);
  if (typeof key !== 'string') throw new Error(`There is no key for ${url}. Run \`modhost login\`.`);
  return key;
}
