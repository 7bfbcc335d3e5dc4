// The keys that a first start makes, where the environment gives none.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export const operatorKeyPath = (dataDir: string): string => join(dataDir, 'operator.key');
export const secretKeyPath = (dataDir: string): string => join(dataDir, 'secret.key');

export const newKey = (): string => `mh_${randomBytes(32).toString('base64url')}`;

async function loadOrMake(path: string, fresh: string): Promise<string> {
  if (!existsSync(path)) {
    await writeFile(`${path}.new`, `${fresh}\n`, { mode: 0o600, flush: true });
    await rename(`${path}.new`, path);
  }
  return (await readFile(path, 'utf8')).trim();
}

export const loadOperatorKey = (dataDir: string): Promise<string> =>
  loadOrMake(operatorKeyPath(dataDir), newKey());

export const loadSecretKey = (dataDir: string): Promise<string> =>
  loadOrMake(secretKeyPath(dataDir), randomBytes(32).toString('hex'));
