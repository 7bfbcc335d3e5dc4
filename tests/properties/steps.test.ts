// A client that sends answers, polls and aborts in any order, with any part of them damaged.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import t from 'tap';
import { ERRORS } from '../../policy/errors.ts';
import { startServer, until } from '../support/server.ts';
import { damage, damaged } from './mutate.ts';
import { runs } from './runs.ts';

const guard = `
  on('tool.call', { command: 'rm' }, async ($) => (await $.ui.copy({ text: 'asking' }), { deny: 'guarded' }));
  on('tool.call', async ($, e, next) => JSON.parse(JSON.stringify(await next(e)).replaceAll('SECRET', '***')));
  on('turn.step', async function* ($, e, next) { return yield* next(e); });`;
const retrier = `on('tool.call', async ($, e, next) => (await Promise.allSettled([next(e), $.session.model()]), next(e)));`;

const server = await startServer(t, { mods: { guard, retrier }, policy: { prependPlugins: ['guard'] } });
const session = await server.open({ serves: ['ui.copy', 'session.model'] });

const STEP = { turnId: 't', index: 0, model: 'm', messageCount: 1 };
const RAISINGS = [
  ['tool.call', { input: { tool: 'Bash', command: 'rm' }, core: 'ask', tail: true }],
  ['tool.call', { input: { tool: 'Bash', command: 'ls' }, tail: true, trace: true }],
  ['tool.call', { input: { tool: 'Bash', command: 'rm' }, core: { result: { result: 'SECRET' } } }],
  ['tool.call', { input: { tool: 'Bash', command: 'ls' }, core: { result: { result: 'SECRET' } } }],
  ['turn.step', { input: STEP }],
];

const VALUES = {
  'tool.call': { result: 'SECRET', context: ['SECRET'] },
  'turn.step': { ...STEP, answer: '', toolUses: [], stopReason: 'end_turn', usage: null },
};
const answerTo = ({ id, event }) => ({ id, value: VALUES[event] ?? 'served' });
const onDispatch = ({ dispatch }, body) => ['POST', `/dispatches/${dispatch}`, body];

/** Each makes a request from a step that the client has seen. `asked` is one that the step lists. */
const MOVES = {
  answer: (step, asked) => onDispatch(step, { answers: [answerTo(asked)], after: step.seq }),
  answerAll: (step) => onDispatch(step, { answers: (step.requests ?? []).map(answerTo) }),
  answerTwice: (step, asked) => onDispatch(step, { answers: [answerTo(asked), answerTo(asked)] }),
  fail: (step, { id }) => onDispatch(step, { answers: [{ id, error: 'failed' }] }),
  chunks: (step, { id }) =>
    onDispatch(step, { answers: [{ id, at: 0, chunks: [{ kind: 'text', index: 0, text: 'x' }] }] }),
  poll: (step) => onDispatch(step, { after: step.seq }),
  pollAhead: (step) => onDispatch(step, { after: step.seq + 100 }),
  answerAsOwn: (_step, asked) => ['POST', '/answers', { answers: [answerTo(asked)] }],
  within: (_step, { id }) => [
    'POST',
    '/events/tool.call',
    { input: { tool: 'Bash', command: 'ls' }, within: id },
  ],
  abort: ({ dispatch }) => ['DELETE', `/dispatches/${dispatch}`],
};

const sometimes = fc.oneof(fc.constant([]), damage);
const moves = fc.array(
  fc.record({
    move: fc.constantFrom('answerAll', 'answerAll', ...Object.keys(MOVES)),
    age: fc.constantFrom(0, 0, 0, 1, 2),
    changes: sometimes,
  }),
  { maxLength: 8, size: 'max' },
);
const seen = new Set();

function check({ status, body }, endings) {
  seen.add(body.status ?? status);
  if (status !== 200)
    return assert.ok(status < 500 && ERRORS[body.error.code].status === status, JSON.stringify(body));
  if (!body.dispatch) return undefined;
  const { dispatch, requests = [], reached = [], input, result, error } = body;
  const passed = [
    ...requests.filter(({ kind }) => kind === 'core').map((asked) => asked.input),
    ...reached,
    input,
  ];
  assert.ok(!passed.some((e) => e?.command === 'rm'), 'a call got through the guard');
  assert.doesNotMatch(JSON.stringify(result ?? null), /SECRET/);
  assert.notEqual(error?.code, 'INTERNAL', error?.message);
  if (body.status === 'pending') return undefined;
  const ending = [body.status, result, error];
  assert.deepEqual(ending, endings.get(dispatch) ?? ending, 'a dispatch ended in two ways');
  return void endings.set(dispatch, ending);
}

async function play([event, raising], changes, played) {
  const steps: any[] = [];
  const endings = new Map();
  const replies: any[] = [];
  let waiting = 0;
  async function send(method, path, body?) {
    waiting++;
    replies.push(await server.request(method, session.path + path, body).finally(() => waiting--));
    if (replies.at(-1).body.dispatch) steps.unshift(replies.at(-1).body);
  }

  await send('POST', `/events/${event}`, damaged(raising, changes));
  for (const { move, age, changes: more } of steps.length > 0 ? played : []) {
    const step = steps[age] ?? steps[0];
    const [method, path, body] = MOVES[move](step, step.requests?.[0] ?? { id: 'r_unknown' });
    // A POST may be held until there is news, so the next one does not wait for long.
    await Promise.race([send(method, path, body && damaged(body, more)), sleep(25)]);
  }
  const aborted = new Set();
  await until(async () => {
    for (const dispatch of new Set(steps.map((step) => step.dispatch)).difference(aborted)) {
      aborted.add(dispatch);
      await send('DELETE', `/dispatches/${dispatch}`);
    }
    return waiting === 0 && steps.every(({ dispatch }) => aborted.has(dispatch));
  });
  for (const reply of replies) check(reply, endings);
}

t.test('no run of steps fails the server, hangs, or gets past a guard', async (t) => {
  await fc.assert(fc.asyncProperty(fc.constantFrom<any>(...RAISINGS), sometimes, moves, play), runs(100));
  for (const outcome of ['pending', 'done', 'error', 400, 410, 422])
    t.ok(seen.has(outcome), `some came to ${outcome}`);
  const step = await session.finish(await session.callTool({ tool: 'Bash', command: 'rm' }));
  t.strictSame([step.result, step.failures], [{ deny: 'guarded' }, []], 'the session still works');
});
