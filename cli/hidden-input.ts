import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';

/** Reads one line, and does not echo it. */
export async function readHiddenLine(prompt: string): Promise<string> {
  const terminal = process.stdin.isTTY;
  const output = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output, terminal });
  if (terminal) process.stderr.write(prompt);
  const { value = '' } = (await lines[Symbol.asyncIterator]().next()) as { value?: string };
  lines.close();
  if (terminal) process.stderr.write('\n');
  return value;
}
