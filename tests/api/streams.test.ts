import t from 'tap';
import { LIMITS } from '../../policy/limits.ts';
import { startServer, until } from '../support/server.ts';
import { commandsFor, outcomeOf, runCommand, startCommand, waitForItem } from './support.ts';

const server = await startServer(t, {
  policy: { mods: { streamer: { grants: { process: ['*'] }, onFailure: 'skip' } } },
  mods: {
    streamer: `
      let yielded = 0;
      on('turn.step', { model: 'loud' }, async function* ($, e, next) {
        const stream = next({ ...e, model: 'small' });
        for await (const chunk of stream) yield { ...chunk, text: chunk.text.toUpperCase() };
        return stream.result;
      });
      on('turn.step', { model: 'fragile' }, async function* ($, e, next) {
        for await (const chunk of next(e)) {
          if (chunk.text === 'b') throw new Error('broke');
          yield chunk;
        }
      });
      on('turn.step', { model: 'flood' }, async function* ($, e) {
        try {
          while (yielded < 1000) yield { kind: 'text', index: 0, text: String(yielded++) };
        } finally {
          $.ui.toast('closed');
        }
        return { turnId: e.turnId, index: e.index, answer: '', toolUses: [] };
      });
      ${commandsFor({
        yielded: `yielded`,
        spawn: `collect($.process.spawn({ argv: given }))`,
        first: `(async () => { for await (const chunk of $.process.spawn({ argv: given })) return chunk.text; })()`,
      })}`,
  },
});

const text = (piece) => ({ kind: 'text', index: 0, text: piece });
const stepOf = (model) => ({ turnId: 't', index: 0, model });
const RESULT = { turnId: 't', index: 0, answer: 'abc', toolUses: [] };

async function readOut(session, first) {
  const batches = [first.chunks];
  let step = first;
  while (step.status === 'pending') batches.push((step = await session.answer(step)).chunks);
  return { step, batches, texts: batches.flat().map((chunk) => chunk.text) };
}

t.test('chunks go up through a hook while core is still running', async (t) => {
  const session = await server.open();
  const asked = await session.raise('turn.step', stepOf('loud'));
  const [{ id, input }] = asked.requests;
  t.equal(input.model, 'small');
  const early = await session.answer(asked, [{ id, chunks: [text('a')] }]);
  t.match(early, { status: 'pending', chunks: [text('A')] });
  const last = [{ id, chunks: [text('a'), text('b'), text('c')], at: 0, value: RESULT }];
  const { step, texts } = await readOut(session, await session.answer(early, last));
  t.strictSame([texts, step.result], [['B', 'C'], RESULT], 'a chunk that is sent again counts once');
});

t.test('when a hook that is to be skipped fails, the rest of the stream goes by', async (t) => {
  const session = await server.open();
  const asked = await session.raise('turn.step', stepOf('fragile'));
  const answer = { id: asked.requests[0].id, chunks: ['a', 'b', 'c'].map(text), value: RESULT };
  const { step, texts } = await readOut(session, await session.answer(asked, [answer]));
  t.strictSame([texts, step.result], [['a', 'c'], RESULT]);
  t.match(step.failures, [{ mod: 'streamer', outcome: 'kept' }]);
});

t.test('a hook that outruns its reader is held, and its chunks come in batches', async (t) => {
  const session = await server.open();
  const first = await session.raise('turn.step', stepOf('flood'));
  const yielded = async () => (await runCommand(session, 'yielded')).value;
  let before = 0;
  await until(async () => before === (before = await yielded()) && before >= LIMITS.streamWindowChunks);
  t.ok(before < 3 * LIMITS.streamWindowChunks, `it is held at ${before}`);

  const { batches, texts } = await readOut(session, first);
  t.strictSame(
    texts,
    Array.from({ length: 1000 }, (_, at) => String(at)),
  );
  t.ok(batches.some((batch) => batch.length > 100));
});

t.test('aborting the dispatch closes the generator', async (t) => {
  const session = await server.open();
  const first = await session.raise('turn.step', stepOf('flood'));
  await server.expectOk('DELETE', `${session.path}/dispatches/${first.dispatch}`);
  t.match(await waitForItem(session, 'ui'), { input: { text: 'closed' } });
});

t.test('a client that sends more than is read is told to wait', async (t) => {
  const session = await server.open();
  const asked = await session.raise('turn.step', stepOf('plain'));
  const answers = [{ id: asked.requests[0].id, chunks: Array(LIMITS.streamBacklogChunks).fill(text('x')) }];
  const send = () =>
    server.request('POST', `${session.path}/dispatches/${asked.dispatch}`, { answers, after: 0 });
  const statuses = [(await send()).status, (await send()).status, (await send()).status];
  t.strictSame([statuses[0], statuses[2]], [200, 429]);
});

t.test('a chunk of the wrong shape is refused by its path', async (t) => {
  const session = await server.open();
  const asked = await session.raise('turn.step', stepOf('loud'));
  const answers = [{ id: asked.requests[0].id, chunks: [{ kind: 'text', index: 0 }] }];
  await t.rejects(session.answer(asked, answers), { message: /answers\[0\]\.chunks\[0\]\.text/ });
});

t.test('a process at the client streams to the mod, and stops when the mod stops reading', async (t) => {
  const session = await server.open({ serves: ['process'] });
  const chunks = [
    { stream: 'stdout', text: 'one' },
    { stream: 'stderr', text: 'two' },
  ];
  const result = { code: 0, signal: null };
  const whole = await startCommand(session, 'spawn', ['make']);
  const done = await session.answer(whole, [{ id: whole.requests[0].id, chunks, value: result }]);
  t.strictSame(outcomeOf(done).value, { chunks, result });

  const part = await startCommand(session, 'first', ['make']);
  let step = await session.answer(part, [{ id: part.requests[0].id, chunks }]);
  while (step.status === 'pending') step = await session.answer(step);
  t.equal(outcomeOf(step).value, 'one');
  await until(async () => (await server.expectOk('GET', `${session.path}/feed`)).requests.length === 0);
});

t.test('a process on the server streams too', async (t) => {
  const session = await server.open();
  const { value } = await runCommand(session, 'spawn', ['sh', '-c', 'seq 50000; exit 4']);
  t.equal(
    value.chunks.map((chunk) => chunk.text).join(''),
    Array.from({ length: 50_000 }, (_, at) => `${at + 1}\n`).join(''),
  );
  t.strictSame(value.result, { code: 4, signal: null });
  t.match(await runCommand(session, 'first', ['yes']), { value: /^y\n/ });
});
