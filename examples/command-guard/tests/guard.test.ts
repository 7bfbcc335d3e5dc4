import { expect, test } from 'claude-code/testing';
import { MISSED, OVERCAUTIOUS, REFUSED, UNTOUCHED } from './cases';

const SLOW = { timeoutMs: 60_000 };

const REWRITTEN = {
  'git push --force': 'git push --force-with-lease',
  'git push -ff': 'git push --force-with-lease',
  'git -C app push -f origin "main"': 'git -C app push --force-with-lease origin "main"',
  'npm test && git push -uf origin x': 'npm test && git push -u --force-with-lease origin x',
  'sudo git push origin main "--force" 2>&1': 'sudo git push origin main --force-with-lease 2>&1',
  [String.raw`git push -f $'\xc3\xa9'`]: String.raw`git push --force-with-lease $'\xc3\xa9'`,
  'echo "é $(git push -f)" -f': 'echo "é $(git push --force-with-lease)" -f',
  'for r in a b; do git push -f $r; done': 'for r in a b; do git push --force-with-lease $r; done',
};

/** Stands in for the tool, and answers with the command that reached it. */
const echo = (_: unknown, e: any) => ({ result: e.command ?? 'no command' });
const call = (command: unknown, tool = 'Bash'): any => ({ tool, command });
const toolFor = (kind: string): string => (kind === 'PowerShell' ? kind : 'Bash');

for (const [kind, commands] of Object.entries(REFUSED)) {
  test(`refuses ${commands.length} harmful commands: ${kind}`, SLOW, async ($, on) => {
    on('tool.call', echo);
    const missed = [];
    for (const command of commands) {
      const { deny } = await $.tool.call(call(command, toolFor(kind)));
      if (!deny?.startsWith('command-guard refused this command')) missed.push(command);
    }
    expect(missed).toEqual([]);
  });
}

for (const [kind, commands] of Object.entries(UNTOUCHED)) {
  test(`passes ${commands.length} harmless commands: ${kind}`, SLOW, async ($, on) => {
    on('tool.call', echo);
    for (const command of commands)
      expect(await $.tool.call(call(command, toolFor(kind)))).toEqual({ result: command });
  });
}

test('gets wrong the commands that the README counts as wrong', async ($, on) => {
  on('tool.call', echo);
  for (const [tool, commands] of Object.entries(MISSED))
    for (const command of commands)
      expect(await $.tool.call(call(command, tool))).toEqual({ result: command });
  for (const command of Object.values(OVERCAUTIOUS).flat())
    expect((await $.tool.call(call(command))).deny).toBeDefined();
});

test('gives a forced push a lease', async ($, on) => {
  on('tool.call', echo);
  for (const [command, leased] of Object.entries(REWRITTEN))
    expect((await $.tool.call(call(command))).result).toBe(leased);
  expect((await $.tool.call(call('git push -f', 'PowerShell'))).result).toBe('git push --force-with-lease');
});

test('checks the other tools that run commands', async ($, on) => {
  on('tool.call', echo);
  for (const tool of ['Monitor', 'mcp__desktop__start_process'])
    expect((await $.tool.call(call('rm -rf ~', tool))).deny).toContain('it would destroy ~.');
  expect((await $.tool.call(call(undefined, 'Monitor'))).result).toBe('no command');
  expect((await $.tool.call(call('shutdown', 'mcp__lights__switch'))).result).toBe('shutdown');
});

test("reads relative paths from the session's folder", async ($, on) => {
  on('tool.call', echo);
  on('session.cwd', () => ({ value: '/home/dana/app' }));
  expect((await $.tool.call(call('rm -rf ../*'))).deny).toContain('it would destroy /home/dana/*');
  expect((await $.tool.call(call('rm -rf * ../other'))).deny).toBeUndefined();
});

test('passes a long heredoc, and refuses what would take too long to check', SLOW, async ($, on) => {
  on('tool.call', echo);
  const long = `cat > notes.md <<'EOF'\n${'rm -rf / is $(bad)\n'.repeat(50_000)}EOF`;
  expect((await $.tool.call(call(long))).deny).toBeUndefined();
  for (const command of [
    '"$('.repeat(50_000),
    `echo ${'{a,b}'.repeat(40)}`,
    `a=x;${'a=$a$a;'.repeat(60)}`,
    `${'eval '.repeat(100)}ls`,
  ])
    expect((await $.tool.call(call(command))).deny).toContain('too long or too deeply nested');
});

test('refuses what it cannot check', async ($) => {
  expect((await $.tool.call(call({ toString: 0 }))).deny).toContain('could not check');
});
