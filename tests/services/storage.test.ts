import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { createInterface } from 'node:readline';
import Sqlite from 'better-sqlite3';
import t from 'tap';
import { Store } from '../../server/services/store.ts';
import { openDatabase } from '../../server/storage/database.ts';
import { migrate, MIGRATIONS, readFormat } from '../../server/storage/migrations.ts';

const OWNER = { tenant: 't', user: 'u', mod: 'm' };
const moduleUrl = (path) => JSON.stringify(new URL(`../../server/${path}`, import.meta.url));

/** Another process that runs `body` with a `store` on the same file. */
function withStore(file, body) {
  const source = `
    import { openDatabase } from ${moduleUrl('storage/database.ts')};
    import { Store } from ${moduleUrl('services/store.ts')};
    const store = new Store(await openDatabase({ file: ${JSON.stringify(file)} }));
    const owner = ${JSON.stringify(OWNER)};
    ${body}`;
  return spawn(process.execPath, ['--input-type=module', '-e', source], {
    env: {},
    stdio: ['ignore', 'pipe', 'inherit'],
  });
}

t.test('a new database is private, in WAL mode and at the newest format', async (t) => {
  const file = `${t.testdir()}/data/modhost.db`;
  const db = await openDatabase({ file });
  t.equal(await readFormat(db), MIGRATIONS.length);
  for (const path of [file, `${file}-wal`]) t.equal(statSync(path).mode & 0o777, 0o600);
  await db.destroy();
});

t.test('a migration that fails leaves nothing behind, and can run again', async (t) => {
  const db = await openDatabase({ file: `${t.testdir()}/db` });
  const addTable = (db) => db.schema.createTable('extra').addColumn('id', 'integer').execute();
  const broken = async (db) => {
    await addTable(db);
    throw new Error('halfway');
  };
  await t.rejects(migrate(db, [...MIGRATIONS, broken]), { message: 'halfway' });
  t.equal(await readFormat(db), MIGRATIONS.length);
  await migrate(db, [...MIGRATIONS, addTable]);
  t.same(await db.selectFrom('extra').selectAll().execute(), []);
  await db.destroy();
});

t.test('a database from a newer release is refused untouched', async (t) => {
  const file = `${t.testdir()}/db`;
  const newer = new Sqlite(file);
  newer.exec(
    `create table migrations (number integer); insert into migrations values (${MIGRATIONS.length + 1})`,
  );
  newer.close();
  const before = readFileSync(file);
  await t.rejects(openDatabase({ file }), { code: 'BAD_CONFIG', message: /newer release/ });
  t.ok(readFileSync(file).equals(before));
});

t.test('a file that cannot be the database is named', async (t) => {
  const folder = t.testdir({ notes: 'not a database '.repeat(100) });
  await t.rejects(openDatabase({ file: `${folder}/notes` }), { code: 'BAD_CONFIG', message: /notes/ });
  await t.rejects(openDatabase({ file: folder }), { code: 'UNAVAILABLE', message: /EISDIR/ });
});

t.test('every write that resolved survives kill -9', async (t) => {
  const file = `${t.testdir()}/db`;
  const writer = withStore(
    file,
    `for (let n = 1; n <= 100000; n++) {
      await store.set(owner, { key: 'k' + n, value: n });
      await new Promise((done) => process.stdout.write(n + '\\n', done));
    }`,
  );
  const exit = once(writer, 'exit');
  let acknowledged = 0;
  for await (const line of createInterface(writer.stdout)) {
    acknowledged = Number(line);
    if (acknowledged === 300) writer.kill('SIGKILL');
  }
  t.same(await exit, [null, 'SIGKILL']);
  const db = await openDatabase({ file });
  const keys = await new Store(db).keys(OWNER);
  t.same(
    keys.slice(0, acknowledged),
    Array.from({ length: acknowledged }, (_, n) => `k${n + 1}`),
  );
  await db.destroy();
});

t.test('two processes that each add 1 with ifVersion 500 times end at 1,000', async (t) => {
  const file = `${t.testdir()}/db`;
  const db = await openDatabase({ file });
  const count = `for (let added = 0, tries = 0; added < 500 && tries < 100000; tries++) {
    const { value = 0, version } = await store.get(owner, { key: 'n', isVersioned: true });
    if ((await store.set(owner, { key: 'n', value: value + 1, ifVersion: version })).isSet) added++;
  }`;
  await Promise.all([once(withStore(file, count), 'exit'), once(withStore(file, count), 'exit')]);
  t.equal(await new Store(db).get(OWNER, { key: 'n' }), 1000);
  await db.destroy();
});
