import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export const operatorKeyPath = (dataDir: string): string => join(dataDir, 'operator.key');

/** The key in the data folder, which the first start makes. */
export async function loadOperatorKey(dataDir: string): Promise<string> {
  const path = operatorKeyPath(dataDir);
  await writeFile(path, `mh_${randomBytes(32).toString('base64url')}\n`, { mode: 0o600, flag: 'wx' }).catch(
    (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    },
  );
  return (await readFile(path, 'utf8')).trim();
}
