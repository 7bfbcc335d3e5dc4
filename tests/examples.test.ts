import { globSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { vendoredFiles } from '../scripts/vendor-examples.ts';
import { modhost } from './support/cli.ts';
import { ROOT } from './support/server.ts';

const examples = join(ROOT, 'examples');

for (const name of readdirSync(examples).filter((folder) => folder !== 'agents')) {
  t.test(name, async (t) => {
    const { code, stdout, stderr } = await modhost(['test', join(examples, name)]);
    const cases = [...stdout.matchAll(/^\((pass|fail)\) (.*?)(?: \[[\d.]+ms\])?$/gm)];
    for (const [, outcome, title] of cases) t.equal(outcome, 'pass', title);
    t.ok(code === 0 && cases.length > 0, 'its tests ran and passed', { stdout, stderr });
  });
}

t.test('the vendored files are what scripts/vendor-examples.ts writes', async (t) => {
  const files = vendoredFiles();
  t.strictSame(globSync('*/hooks/vendor/*', { cwd: examples }).sort(), Object.keys(files).sort());
  for (const [path, contents] of Object.entries(files))
    t.ok(readFileSync(join(examples, path), 'utf8') === contents, `${path} is up to date`);
});
