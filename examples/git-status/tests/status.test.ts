import { expect, test } from 'claude-code/testing';

const COMMAND = {
  command: 'git-status',
  args: '',
  origin: { kind: 'sdk' },
  presentation: { isFullscreen: false, columns: 80 },
} as const;
const TURN = { turnId: 't1', answer: 'Done.', durationMs: 1, isAborted: false, reason: 'answer' } as const;

const exit = (exitCode: number, stdout: string, stderr = '') => ({
  value: { exitCode, stdout, stderr, isStdoutTruncated: false, isStderrTruncated: false },
});

test('lists the branch and its changes', async ($, on) => {
  on('process.run', () => exit(0, '## main...origin/main [ahead 1]\n M a.ts\n?? b.ts\n'));
  expect((await $.command.run(COMMAND)).text).toBe('main [ahead 1]: 2 changed\n M a.ts\n?? b.ts');
});

test('sets the status line after a turn', async ($, on) => {
  const line = new Promise((resolve) => on('ui.status', (_, e) => (resolve(e.text), { value: undefined })));
  on('process.run', () => exit(0, '## main\n'));
  on('turn.complete', (_, e) => ({ text: e.answer }));
  await $.turn.complete(TURN);
  expect(await line).toBe('main: clean');
});

test("passes on git's own complaint", async ($, on) => {
  on('process.run', () => exit(128, '', 'fatal: not a git repository\n'));
  expect((await $.command.run(COMMAND)).text).toBe('git status failed: fatal: not a git repository');
});

test('says why it was refused, and stops asking after each turn', async ($, on) => {
  let asked = 0;
  on('process.run', () => (asked++, { deny: 'no grant' }));
  on('turn.complete', (_, e) => ({ text: e.answer }));
  expect((await $.command.run(COMMAND)).text).toMatch(/^Could not run git\..*no grant/);
  await $.turn.complete(TURN);
  expect(asked).toBe(1);
});
