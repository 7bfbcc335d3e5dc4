import { type ChildProcess, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import type { Readable } from 'node:stream';
import { newFolder, writeFiles } from '../tests/support/server.ts';
import type { Scope } from './harness.ts';
import type { Target } from './load.ts';
import { type Style, workerOf } from './workload.ts';

export type Peer = Target & { name: string; pid: number };

export const WORKERD = createRequire(import.meta.url)('workerd') as {
  default: string;
  compatibilityDate: string;
  version: string;
};

const endWith = (scope: Scope, child: ChildProcess): void => scope.teardown(() => child.kill('SIGKILL'));

/** Three workers in a row, over service bindings. */
export async function startWorkerd(scope: Scope, style: Style): Promise<Peer> {
  const services = [0, 1, 2].map(
    (at) => `(name = "w${at}", worker = (
      modules = [(name = "worker", esModule = embed "worker.js")],
      compatibilityDate = "${WORKERD.compatibilityDate}",
      bindings = [${at < 2 ? `(name = "NEXT", service = "w${at + 1}")` : ''}]))`,
  );
  const config = `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [${services.join()}],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "w0")]);`;
  const cwd = writeFiles(newFolder(), { 'config.capnp': config, 'worker.js': workerOf(style) });
  const child = spawn(WORKERD.default, ['serve', 'config.capnp', '--control-fd=3'], {
    cwd,
    env: {},
    stdio: ['ignore', 'inherit', 'inherit', 'pipe'],
  });
  endWith(scope, child);
  const [listening] = await once(child.stdio[3] as Readable, 'data', { signal: AbortSignal.timeout(60_000) });
  return {
    name: 'workerd',
    pid: child.pid as number,
    url: `http://127.0.0.1:${(JSON.parse(String(listening)) as { port: number }).port}/`,
  };
}

async function startProgram(scope: Scope, name: string, file: string, args: string[] = []): Promise<Peer> {
  const child = fork(new URL(file, import.meta.url), args);
  endWith(scope, child);
  return { name, pid: child.pid as number, url: String((await once(child, 'message'))[0]) };
}

export const startEcho = (scope: Scope): Promise<Peer> => startProgram(scope, 'Fastify echo', 'echo.ts');

/** Each path names a session. */
export const startBare = (scope: Scope, style: Style): Promise<Peer> =>
  startProgram(scope, 'bare isolated-vm', 'bare.ts', [style]);
