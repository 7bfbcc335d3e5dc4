import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { ISOLATE_HOST_FLAGS, WORKER_HEAP_FLAGS } from '../../sandbox/node-flags.ts';
import type { Bubblewrap } from '../bubblewrap.ts';

export interface WorkerProcess {
  child: ChildProcessWithoutNullStreams;
  /** Of the worker itself, which under bubblewrap is not the child. */
  pid: Promise<number | undefined>;
  /** Resident memory as the kernel has it, or 0 where it cannot be read. */
  readMemory(): Promise<number>;
}

const ENTRY = fileURLToPath(import.meta.resolve('#dist/worker.js'));
const PACKAGE = dirname(dirname(ENTRY));

/** All that a worker may read: our built files and the packages that they import. */
const CODE = [
  dirname(ENTRY),
  join(PACKAGE, 'package.json'),
  ...(createRequire(ENTRY).resolve.paths('isolated-vm') ?? []).filter(
    (path) => path.endsWith('node_modules') && existsSync(path),
  ),
];

const NODE_ARGS = [
  ...ISOLATE_HOST_FLAGS,
  ...WORKER_HEAP_FLAGS,
  '--no-warnings',
  '--permission',
  '--allow-addons',
  // The addon's loader looks for this file to tell musl from glibc.
  ...[...CODE, '/etc/alpine-release'].map((path) => `--allow-fs-read=${path}`),
  ENTRY,
];

async function residentBytes(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
  return Number(/^VmRSS:\s+(\d+)/m.exec(status)?.[1] ?? 0) * 1024;
}

export function launchWorker(bubblewrap: Bubblewrap | undefined): WorkerProcess {
  // Its own process group keeps a Ctrl-C at the server's terminal from reaching it.
  const options = { env: {}, cwd: '/', detached: true };
  if (!bubblewrap) {
    const child = spawn(process.execPath, NODE_ARGS, options);
    return { child, pid: Promise.resolve(child.pid), readMemory: () => residentBytes(child.pid) };
  }
  const binds = [process.execPath, join(dirname(process.execPath), '../lib'), ...CODE].flatMap((path) => [
    '--ro-bind-try',
    path,
    path,
  ]);
  const args = [
    ...bubblewrap.baseArgs,
    ...binds,
    '--remount-ro',
    '/',
    '--remount-ro',
    '/dev',
    '--as-pid-1',
    '--info-fd',
    '3',
    process.execPath,
    ...NODE_ARGS,
  ];
  const child = spawn(bubblewrap.path, args, { ...options, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  const pid = text(child.stdio[3] as Readable).then(
    (info) => Number(/"child-pid": (\d+)/.exec(info)?.[1]),
    () => undefined,
  );
  return { child, pid, readMemory: () => pid.then(residentBytes) };
}
