import { execFile } from 'node:child_process';
import { CLI } from './server.ts';

/** Runs the built command, and resolves however it exits. */
export const modhost = (args, { env = {}, cwd }: any = {}): Promise<any> =>
  new Promise((resolve) => {
    const options = { cwd, env: { PATH: process.env.PATH, ...env }, maxBuffer: 2 ** 26 };
    execFile(process.execPath, [CLI, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
