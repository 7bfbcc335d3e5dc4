import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import t from 'tap';
import { newFolder, ROOT, startServer, writeFiles } from '../support/server.ts';
import { nodesOf, paneOf, textOf, waitForItem } from './support.ts';

const server = await startServer(t, {
  args: ['todo-pane', 'git-status'].flatMap((name) => ['--plugin-dir', join(ROOT, 'examples', name)]),
  policy: { mods: { 'git-status': { grants: { process: ['git'] } } } },
});

t.test('todo-pane adds, finishes and clears items', async (t) => {
  const session = await server.open({ surface: 'desktop' });
  await session.raise('command.run', { command: 'todo', args: 'milk' });
  t.match((await session.read()).panes, [{ id: 'todo', title: 'To do' }]);

  const pane = paneOf(server, session, 'todo-pane', 'todo', 'desktop');
  const lines = async () =>
    nodesOf(await pane.draw())
      .filter(({ type }) => type === 'Text')
      .map(textOf);
  t.strictSame(await lines(), ['milk', '1 left']);
  await pane.act('ui.input', 'new', { value: 'eggs' });
  await pane.act('ui.press', 'toggle-1');
  t.strictSame(await lines(), ['milk', 'eggs', '1 left']);
  await pane.act('ui.press', 'clear');
  t.strictSame(await lines(), ['eggs', '1 left']);
});

t.test('git-status runs git at the client', async (t) => {
  const cwd = writeFiles(newFolder(), { 'new.txt': '' });
  execFileSync('git', ['init', '--quiet', '--initial-branch=trunk'], { cwd });
  const session = await server.open({ cwd, serves: ['process'] });
  const done = await session.finish(
    await session.raise('command.run', { command: 'git-status' }),
    ({ input }) => ({
      exitCode: 0,
      stdout: execFileSync('git', input.argv.slice(1), { cwd, encoding: 'utf8' }),
      stderr: '',
    }),
  );
  t.match(done.result.text, /trunk: 1 changed\n\?\? new\.txt$/);
  t.match(await waitForItem(session, 'ui'), { event: 'ui.status', input: { text: 'trunk: 1 changed' } });
});
