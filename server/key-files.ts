// The keys that a first start makes, where the environment gives none.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ModhostError } from '../policy/errors.ts';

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

/** A new key would open nothing that `isInUse` says is there. */
export async function loadSecretKey(dataDir: string, isInUse: boolean): Promise<string> {
  const path = secretKeyPath(dataDir);
  if (isInUse && !existsSync(path))
    throw new ModhostError(
      'BAD_CONFIG',
      `The database is encrypted in part. Set MODHOST_SECRET_KEY, or restore ${path}.`,
    );
  return loadOrMake(path, randomBytes(32).toString('hex'));
}
