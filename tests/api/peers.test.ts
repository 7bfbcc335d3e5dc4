// Sessions that talk to each other, and clients that come and go.
import t from 'tap';
import { startServer } from '../support/server.ts';
import { commandsFor, itemsOf, runCommand, waitForItem } from './support.ts';

const server = await startServer(t, {
  policy: { mods: { peer: { grants: { drive: true } } } },
  mods: {
    peer: `
      ${commandsFor({
        send: `$.session.send({ to: { sessionId: given.to }, text: given.text })`,
        surfaces: `$.session.surfaces()`,
        open: `$.ui.open({ id: 'p' })`,
      })}
      on('session.receive', async ($, e, next) => {
        if (e.text === 'secret') return { consumed: 'kept by the mod' };
        if (!e.text.startsWith('echo ')) return next({ ...e, text: e.text + '!' });
        const to = e.text.slice(5);
        await $.session.send({ to: { sessionId: to }, text: 'echo ' + (await $.session.id()) });
        return { consumed: 'echoed' };
      });
      on('session.attach', ($, e, next) => ($.ui.toast('hello ' + e.clientId + ' on ' + e.surface), next(e)));
      on('session.detach', async ($, e, next) => {
        const result = await next(e);
        $.ui.toast('bye ' + e.clientId);
        return result;
      });`,
  },
});
const [one, two, stranger] = await Promise.all(['ann', 'ann', 'bob'].map((user) => server.open({ user })));
const send = async (to, text) => (await runCommand(one, 'send', { to: to.id, text })).value;

t.test("a message passes the other session's mods and reaches its feed", async (t) => {
  t.strictSame(
    [await send(two, 'secret'), await send(two, 'hi')],
    [{ isDelivered: true }, { isDelivered: true }],
  );
  const messages = await itemsOf(two, 'message');
  t.match(messages, [{ from: one!.id, text: 'hi!', origin: { plugin: 'peer' } }]);
  t.equal(messages.length, 1, 'one that a mod consumed does not');
});

t.test("another user's session is as good as none", async (t) => {
  const outcome = await send(stranger, 'hi');
  t.equal(outcome.isDelivered, false);
  t.strictSame(outcome, await send({ id: 's_none' }, 'hi'));
});

t.test('two sessions that answer each other come to an end', async (t) => {
  t.strictSame(await send(two, `echo ${one!.id}`), { isDelivered: true });
  const logs = [...(await itemsOf(one, 'log')), ...(await itemsOf(two, 'log'))];
  t.ok(logs.some(({ text }) => text.includes('nested over the limit')));
});

t.test('a client that draws attaches while it reads the feed', async (t) => {
  const session = await server.open();
  t.match(await runCommand(session, 'open'), { value: { isPlaced: false } });
  const leave = new AbortController();
  await fetch(`${server.url}${session.path}/feed?client=ide&surface=vscode`, {
    headers: { authorization: `Bearer ${server.key}`, accept: 'text/event-stream' },
    signal: leave.signal,
  });
  await waitForItem(session, 'dispatch', ({ event }) => event === 'session.attach');
  await waitForItem(session, 'ui', ({ input }) => input.text === 'hello ide on vscode');
  t.strictSame(await runCommand(session, 'surfaces'), { value: ['vscode'] });
  t.match(await runCommand(session, 'open'), { value: { isPlaced: true } });

  leave.abort();
  await waitForItem(session, 'ui', ({ input }) => input.text === 'bye ide');
  t.strictSame(await runCommand(session, 'surfaces'), { value: [] });
});
