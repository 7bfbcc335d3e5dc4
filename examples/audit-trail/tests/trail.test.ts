import { expect, mock, test } from 'claude-code/testing';

const trail = (args = '') =>
  ({
    command: 'trail',
    args,
    origin: { kind: 'sdk' },
    presentation: { isFullscreen: false, columns: 80 },
  }) as const;
const linesOf = ({ text = '' }) => text.split('\n').map((line) => line.replace(/^\S+ +/, ''));

test('lists each call with its outcome', async ($, on) => {
  mock.store(on);
  on('tool.call', { tool: 'Bash' }, () => ({ deny: 'no' }));
  on('tool.call', { tool: 'Read' }, () => ({ isError: true, result: 'missing' }));
  expect((await $.command.run(trail())).text).toBe('No tool calls yet.');
  await $.tool.call({ tool: 'Bash', command: 'cd /\nls' });
  await $.tool.call({ tool: 'Read', file_path: '/a' });
  expect(linesOf(await $.command.run(trail()))).toEqual(['denied  Bash cd / ls', 'failed  Read /a']);
  expect(linesOf(await $.command.run(trail('1')))).toEqual(['failed  Read /a']);
  expect((await $.command.run(trail('all'))).text).toContain('a number');
});

test('keeps the newest 200', async ($, on) => {
  mock.store(on, {
    trail: Array.from({ length: 200 }, () => ({ at: 0, tool: 'Old', subject: '', outcome: 'ran' })),
  });
  on('tool.call', () => ({ result: 'ok' }));
  await Promise.all(['a', 'b'].map((command) => $.tool.call({ tool: 'Bash', command })));
  const lines = linesOf(await $.command.run(trail('999')));
  expect(lines).toHaveLength(200);
  expect(lines.slice(-2).sort()).toEqual(['ran     Bash a', 'ran     Bash b']);
});

test('a store that fails does not stop a call', async ($, on) => {
  on('store.get', () => ({ deny: 'the disk is full' }));
  on('tool.call', () => ({ result: 'ok' }));
  expect((await $.tool.call({ tool: 'Bash', command: 'ls' })).result).toBe('ok');
});

test('stores no secret, nor the part of one that the cut would leave', async ($, on) => {
  let stored = '';
  on('store.set', { key: 'trail' }, (_, e, next) => {
    stored = JSON.stringify(e.value);
    return next(e);
  });
  mock.store(on);
  on('tool.call', () => ({ result: 'ok' }));
  const secret = 'q7Zp2Lx9Vk4Tb8Rm3Wd6';
  for (const command of [
    `curl -H "Authorization: Bearer ${secret}" https://example.com`,
    `DB_PASS=${secret} npm start`,
    `curl -u dana:${secret} https://example.com`,
    `${'psql '.padEnd(96)}postgres://app:${secret}@db`,
  ])
    await $.tool.call({ tool: 'Bash', command });
  await $.tool.call({ tool: 'WebFetch', url: `https://example.com/?token=${secret}`, prompt: '' });
  expect(linesOf(await $.command.run(trail()))[0]).toBe(
    'ran     Bash curl -H "Authorization: Bearer [hidden]" https://example.com',
  );
  expect(stored.split('[hidden]')).toHaveLength(6);
  expect(stored).not.toContain(secret.slice(0, 4));
});
