import { join } from 'node:path';
import t from 'tap';
import { modhost } from '../support/cli.ts';
import { newFolder, modFiles, ROOT, writeFiles } from '../support/server.ts';

t.test('the cases beyond the conformance suite', async (t) => {
  const { code, stdout } = await modhost(['test', join(ROOT, 'tests/fixtures/parity')]);
  for (const [, verdict, title] of stdout.matchAll(/^\((pass|fail)\) (.*) \[/gm))
    t.equal(verdict, 'pass', title);
  t.match({ code, stdout }, { code: 0, stdout: ' 22 pass' });
});

t.test('a failed check fails the run, wherever it is made', async (t) => {
  const dir = writeFiles(newFolder(), {
    ...modFiles('lenient', `on('turn.start', ($, e, next) => next(e).catch(() => e));`),
    'tests/other-runner.test.js': `import 'node:test';`,
    'tests/a.test.ts': `import { expect, test } from 'claude-code/testing';
      test('in a hook', async ($, on) => {
        on('turn.start', (_, e) => (expect(e.turnId).toBe('other'), e));
        await $.turn.start({ turnId: 't', text: '' });
      });
      test('not awaited', () => void expect(Promise.resolve(1)).resolves.toBe(2));`,
  });
  const { code, stdout } = await modhost(['test', dir]);
  t.equal(code, 1);
  t.match(stdout, /\(fail\) in a hook[^]*"other"/);
  t.match(stdout, /\(fail\) nothing in the file threw unseen[^]*a\.test\.ts:6/);
  t.match(stdout, ' 2 fail');
});
