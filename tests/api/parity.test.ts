import { join } from 'node:path';
import t from 'tap';
import { modhost } from '../support/cli.ts';
import { newFolder, modFiles, ROOT, writeFiles } from '../support/server.ts';

t.test('the cases beyond the conformance suite', async (t) => {
  const { code, stdout } = await modhost(['test', join(ROOT, 'tests/fixtures/parity')]);
  for (const [, verdict, title] of stdout.matchAll(/^\((pass|fail)\) (.*) \[/gm))
    t.equal(verdict, 'pass', title);
  t.match({ code, stdout }, { code: 0, stdout: ' 21 pass' });
});

t.test("a check that fails in a test's own hook fails the test", async (t) => {
  const dir = writeFiles(newFolder(), {
    ...modFiles('lenient', `on('turn.start', ($, e, next) => next(e).catch(() => e));`),
    'tests/a.test.ts': `import { expect, test } from 'claude-code/testing';
      test('swallowed', async ($, on) => {
        on('turn.start', (_, e) => (expect(e.turnId).toBe('other'), e));
        await $.turn.start({ turnId: 't', text: '' });
      });`,
  });
  t.match(await modhost(['test', dir]), { code: 1, stdout: /\(fail\) swallowed[^]*"other"/ });
});
