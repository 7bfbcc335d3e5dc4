import { readFile } from 'node:fs/promises';
import { type Policy, readPolicy } from '../../policy/document.ts';
import { messageOf, ModhostError } from '../../policy/errors.ts';
import type { Log } from '../log.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A policy file's JSON, not yet checked. */
export function parsePolicyFile(name: string, bytes: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    // Some of the parser's messages quote the file, which may hold a secret.
    const problem =
      error instanceof SyntaxError && !bytes.includes(0)
        ? `not valid JSON: ${error.message.replace(/, (\.\.\.)?".*/s, '')}`
        : 'the file is not UTF-8 text: save it as UTF-8';
    throw new ModhostError('BAD_CONFIG', `${name}: ${problem}`);
  }
}

export async function readPolicyFile(path: string, log: Log): Promise<Policy> {
  const named = (error: unknown): never => {
    throw new ModhostError('BAD_CONFIG', `${path}: ${messageOf(error)}`);
  };
  const document = parsePolicyFile(path, await readFile(path).catch(named));
  try {
    const { policy, ignored } = readPolicy(document);
    if (ignored.length > 0)
      log.warn({ path, ignored }, 'The policy has keys that do not concern mods, which are left aside');
    return policy;
  } catch (error) {
    return named(error);
  }
}
