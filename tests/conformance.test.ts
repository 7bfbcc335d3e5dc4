// Cases are counted against cases.json, so one that never ran is a failure.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { modhost } from './support/cli.ts';
import { ROOT } from './support/server.ts';

const suite = join(ROOT, 'tests/conformance');
const readJson = (...path) => JSON.parse(readFileSync(join(suite, ...path), 'utf8'));
const { loader, ...areas } = readJson('cases.json');

for (const [area, titles] of Object.entries<string[]>(areas)) {
  t.test(area, async (t) => {
    const { code, stdout } = await modhost(['test', join(suite, area)]);
    const passed = new Set([...stdout.matchAll(/^\(pass\) (.*) \[[\d.]+ms\]$/gm)].map((match) => match[1]));
    for (const title of titles) t.ok(passed.has(title), title);
    t.equal(code, 0, 'the run succeeds', { stdout });
  });
}

t.test('loader', async (t) => {
  for (const name of loader) {
    const expected = readJson('loader', name, 'expected.json');
    const { code, stdout } = await modhost(['validate', '--json', join(suite, 'loader', name)]);
    const { success, manifest, contents } = JSON.parse(stdout);
    const errors = [manifest, ...contents].flatMap((file) => file?.errors ?? []);
    const uses = contents.flatMap((file) => file.modules ?? [])[0]?.uses;
    const isMentioned = errors.some((error) => `${error.path} ${error.message}`.includes(expected.mentions));
    if (expected.success) t.strictSame([success, code, uses], [true, 0, expected.uses], name);
    else t.strictSame([success, code, isMentioned], [false, 1, true], name, { errors });
  }
});
