// One recorded Claude Code run, with its prose replaced by filler, sent through mods that change nothing.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { startServer } from '../support/server.ts';

const [start, ...rest] = readFileSync(new URL('../fixtures/session-trace.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .toSorted((a, b) => Number(b.event === 'session.start') - Number(a.event === 'session.start'));

const server = await startServer(t, {
  policy: { prependPlugins: ['copier'] },
  mods: {
    // The copy makes the input cross the isolate's edge both ways.
    copier: `on('*', async ($, e, next) => structuredClone(await next(structuredClone(e))));`,
    relay: `on('*', ($, e, next) => next(e));`,
  },
});

t.test('each event comes back unchanged', async (t) => {
  const session = await server.open({ cwd: start.input.cwd });
  t.match(session.opened.start, { status: 'done', result: start.result });
  for (const { event, input, result } of rest) {
    const step = await session.raise(event, input, { core: { result }, trace: true });
    const heard = step.trace.map(({ mod }) => mod).filter((mod) => mod !== 'engine');
    t.strictSame(
      [step.status, step.result, step.reached, step.failures, heard],
      ['done', result, [input], [], event === 'tool.run' ? [] : ['copier', 'relay']],
      event,
    );
  }
});
