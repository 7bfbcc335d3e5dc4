import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { BARE_ENV, CLI } from './server.ts';

/** Runs the built command, and resolves however it exits. */
export const modhost = (args, { env = {}, cwd, input }: any = {}): Promise<any> =>
  new Promise((resolve) => {
    const options = { cwd, env: { ...BARE_ENV, ...env }, maxBuffer: 2 ** 26 };
    const child = execFile(process.execPath, [CLI, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    if (input !== undefined) child.stdin?.end(input);
  });

/** For a command that goes on. `stdout` and `stderr` grow as it prints. */
export function startModhost(t, args, { env = {} } = {}) {
  const child = spawn(process.execPath, [CLI, ...args], { env: { ...BARE_ENV, ...env } });
  t.teardown(() => child.kill('SIGKILL'));
  const running = { stdout: '', stderr: '', exited: once(child, 'close').then(([code]) => code) };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (running[name] += text));
  return running;
}
