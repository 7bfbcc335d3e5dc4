import { readFile } from 'node:fs/promises';
import { type Policy, readPolicy } from '../../policy/document.ts';
import { messageOf, ModhostError } from '../../policy/errors.ts';
import type { Log } from '../log.ts';

export async function readPolicyFile(path: string, log: Log): Promise<Policy> {
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
    const { policy, ignored } = readPolicy(JSON.parse(text));
    if (ignored.length > 0)
      log.warn({ path, ignored }, 'The policy has keys that do not concern mods, which are left aside');
    return policy;
  } catch (error) {
    throw new ModhostError('BAD_CONFIG', `${path}: ${messageOf(error)}`);
  }
}
