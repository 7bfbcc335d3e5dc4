import t from 'tap';
import { startServer, until } from '../support/server.ts';
import { commandsFor, outcomeOf, runCommand, startCommand, waitForItem } from './support.ts';

const server = await startServer(t, {
  policy: { mods: { caller: { grants: { fs: ['read', 'write'], process: ['git'], drive: true } } } },
  mods: {
    caller: `
      ${commandsFor({
        many: `Promise.all(Array.from({ length: given }, (_, at) => $.fs.read('/f' + at)))`,
        read: `$.fs.read(given)`,
        run: `$.process.run(given)`,
        later: `void $.clock.after(1, async () => $.ui.toast(await $.session.model()))`,
        unawaited: `void $.fs.write('/log', 'x').then(() => $.ui.toast('written'))`,
        tool: `$.tool.call({ tool: 'Bash', command: 'ls' })`,
        messages: `$.session.messages()`,
        info: `$.session.info()`,
        rename: `$.fs.rename('a', 'b')`,
      })}
      on('tool.check', { tool: 'Guarded' }, async ($, e) => {
        const { result } = await $.tool.call({ tool: 'Guarded' });
        return { decision: 'allow', reason: result };
      }).catch(($, e, next) => ({ decision: 'deny', reason: next.error.kind }));
      on('session.state', ($, e, next) => next({ ...e, status: e.status + '!' }));`,
    witness: `
      on('tool.check', { tool: 'Bash' }, ($, e, next) => ({ decision: 'deny', reason: next.origin.plugin }));`,
  },
});
const open = (...serves) => server.open({ cwd: '/repo', serves });
const ownRequests = (session) =>
  until(async () => {
    const { requests } = await server.expectOk('GET', `${session.path}/feed`);
    return requests.length > 0 && requests;
  });

t.test('calls made at once travel together, and may be answered in any order', async (t) => {
  const session = await open('fs');
  let step = await startCommand(session, 'many', 300);
  const batches: number[] = [];
  while (step.status === 'pending') {
    batches.push(step.requests.length);
    step = await session.answer(
      step,
      step.requests.toReversed().map(({ id, input }) => ({ id, value: input.path })),
    );
  }
  t.strictSame(
    outcomeOf(step).value,
    Array.from({ length: 300 }, (_, at) => `/f${at}`),
  );
  t.ok(batches.length < 150, `in ${batches.length} steps`);
});

t.test("the client's error rejects the call", async (t) => {
  const session = await open('fs');
  const step = await startCommand(session, 'read', 'gone.txt');
  t.match(step.requests, [{ event: 'fs.read', input: { path: '/repo/gone.txt', as: 'text' } }]);
  t.match(outcomeOf(await session.answer(step, [{ id: step.requests[0].id, error: 'ENOENT' }])), {
    error: 'ENOENT',
  });
});

t.test('a mod gets the newest 4,096 messages', async (t) => {
  const all = Array.from({ length: 5000 }, (_, at) => ({ role: 'user', text: String(at) }));
  const { value } = await runCommand(await open('session'), 'messages', null, () => all);
  t.strictSame([value.length, value.at(-1)], [4096, all.at(-1)]);
});

t.test('a call with no grant never reaches the client', async (t) => {
  const step = await startCommand(await open('process'), 'run', ['rm', 'x']);
  t.match(outcomeOf(step).error, /process/);
  t.match(outcomeOf(step).error, /grant/);
});

t.test("a timer's call is one of the session's own requests", async (t) => {
  const session = await open('session.model');
  await runCommand(session, 'later', null, () => 'opus');
  const [request] = await ownRequests(session);
  t.match(request, { kind: 'call', event: 'session.model', mod: 'caller' });
  await server.expectOk('POST', `${session.path}/answers`, { answers: [{ id: request.id, value: 'opus' }] });
  t.match(await waitForItem(session, 'ui'), { input: { text: 'opus' } });
});

t.test('a call that its hook did not wait for outlives the dispatch', async (t) => {
  const session = await open('fs');
  await startCommand(session, 'unawaited');
  const [request] = await ownRequests(session);
  await server.expectOk('POST', `${session.path}/answers`, { answers: [{ id: request.id }] });
  t.match(await waitForItem(session, 'ui'), { input: { text: 'written' } });
});

t.test('within keeps the origin', async (t) => {
  const session = await open('tool');
  const step = await startCommand(session, 'tool');
  const check = { tool: 'Bash', input: {} };
  t.equal(
    (await session.raise('tool.check', check, { within: step.requests[0].id })).result.reason,
    'caller',
  );
  t.equal((await session.raise('tool.check', check)).result.reason, 'engine');

  await session.finish(step);
  const late = { input: check, within: step.requests[0].id };
  t.equal((await server.request('POST', `${session.path}/events/tool.check`, late)).status, 410);
});

t.test('within keeps a hook from hearing its own call', async (t) => {
  const session = await open('tool');
  const check = { tool: 'Guarded', input: {} };
  const done = await session.finish(
    await session.raise('tool.check', check, { core: { result: { decision: 'allow' } } }),
    async ({ id }) => {
      const inner = await session.raise('tool.check', check, { within: id });
      return { result: inner.result.reason };
    },
  );
  t.strictSame([done.result, done.failures], [{ decision: 'allow', reason: 're-entry' }, []]);
});

t.test('a waiting call ends when its session does', async (t) => {
  const session = await open('fs');
  const step = await startCommand(session, 'read', 'x');
  await server.expectOk('DELETE', session.path);
  t.match(await session.answer(step), { status: 'error', error: { code: 'ABORTED' } });
});

t.test('newer names pass through, or are refused by name', async (t) => {
  const session = await open('session.info', 'fs');
  t.strictSame(await runCommand(session, 'info', null, () => ({ title: 'T' })), { value: { title: 'T' } });
  t.strictSame(await runCommand(session, 'rename', null, ({ input }) => input), {
    value: { from: '/repo/a', to: '/repo/b' },
  });
  const step = await session.raise('session.state', { status: 'busy' });
  t.strictSame((await session.finish(step, ({ input }) => input)).result, { status: 'busy!' });
  t.match(await runCommand(await open(), 'info'), { error: 'Nobody serves $.session.info' });
});
