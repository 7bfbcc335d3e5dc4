// A real PostgreSQL server on loopback, with its data in a scratch folder.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { findInitdb } from '../../scripts/programs.ts';
import { until } from './server.ts';

const NOBODY = 65_534;

export async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as any;
  await once(probe.close(), 'close');
  return port;
}

export async function startPostgres(t) {
  const initdb = findInitdb();
  if (!initdb) throw new Error('These tests need PostgreSQL: install it, with initdb on the PATH.');
  const data = mkdtempSync(join(tmpdir(), 'modhost-postgres-'));
  // It refuses to run as root.
  const owner = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (owner.uid) chownSync(data, NOBODY, NOBODY);
  const options = { ...owner, cwd: data, env: {} };
  await promisify(execFile)(
    initdb,
    ['-D', data, '-U', 'modhost', '-A', 'trust', '-E', 'UTF8', '--no-sync'],
    options,
  );

  const port = await freePort();
  const urlOf = (database) => `postgres://modhost@127.0.0.1:${port}/${database}`;
  async function query(text, values: any[] = [], url = urlOf('postgres')) {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }

  let server;
  async function start() {
    const settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', 'fsync=off', `port=${port}`];
    const words = ['-D', data, ...settings.flatMap((setting) => ['-c', setting])];
    const child = spawn(join(dirname(initdb), 'postgres'), words, { ...options, stdio: 'ignore' });
    server = { child, exited: once(child, 'exit') };
    await until(() => query('select 1').catch(() => false), 60_000);
  }
  /** SIGINT is a fast shutdown. SIGQUIT is a crash, which the next start recovers from. */
  const stop = (signal = 'SIGINT') => (server.child.kill(signal), server.exited);
  t.teardown(async () => {
    await stop('SIGQUIT');
    rmSync(data, { recursive: true, force: true, maxRetries: 3 });
  });
  await start();

  let databases = 0;
  /** Resolves to the URL of an empty database. */
  async function newDatabase() {
    const name = `test_${++databases}`;
    await query(`create database ${name}`);
    return urlOf(name);
  }
  return { newDatabase, query, start, stop };
}
