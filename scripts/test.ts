// Runs each tap file in a plain Node process. tap's own runner would load its instrumentation into every
// server, compiler and npm that a test starts, which slows them all and breaks some.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, statSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { installPrograms } from './programs.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    jobs: { type: 'string', default: String(availableParallelism() + 1) },
    timeout: { type: 'string', default: '480' },
  },
});

/** These hold mods, whose own tests are `modhost test`'s to run. */
const MODS = ['tests/conformance/**', 'tests/fixtures/**'];
/** They begin first, so that the run does not end on one of them alone. */
const LONGEST = /conformance|package|cluster|outage/;

const files = (positionals.length > 0 ? positionals : ['tests'])
  .flatMap((path) =>
    statSync(path).isDirectory() ? globSync(`${path}/**/*.test.ts`, { exclude: MODS }) : path,
  )
  .toSorted((a, b) => Number(LONGEST.test(b)) - Number(LONGEST.test(a)) || a.localeCompare(b));

const env = {
  ...process.env,
  TAP_TIMEOUT: values.timeout,
  NODE_COMPILE_CACHE: resolve('node_modules/.cache/node'),
};
const totals = { passed: 0, failed: 0 };
const groups = new Set<number>();

/** Ends whatever a file left running. */
function endGroup(pid: number): void {
  groups.delete(pid);
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // Nothing was left.
  }
}

async function run(file: string): Promise<void> {
  const began = performance.now();
  const child = spawn(process.execPath, ['--no-node-snapshot', file], {
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const pid = child.pid as number;
  groups.add(pid);
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text: string) => (output += text));
  using _overdue = setTimeout(() => endGroup(pid), 1000 * (Number(values.timeout) + 30));
  child.once('exit', () => endGroup(pid));
  const [code] = await once(child, 'close');

  const summary = /^# \{ total:.*/m.exec(output)?.[0] ?? '';
  const count = (name: string): number => Number(new RegExp(`${name}: (\\d+)`).exec(summary)?.[1] ?? 0);
  const isSound = code === 0 && (summary !== '' || /^1\.\.0 # /m.test(output));
  totals.passed += count('pass');
  totals.failed += Math.max(count('fail'), isSound ? 0 : 1);
  const isOk = isSound && count('fail') === 0;
  if (!isOk || files.length === 1) console.log(isOk ? output : output.replaceAll(/^\s*ok \d.*\n/gm, ''));
  const skips = count('skip') > 0 ? `, ${count('skip')} skipped` : '';
  console.log(
    `${isOk ? 'ok' : 'not ok'} ${file} (${count('pass')}${skips}; ${((performance.now() - began) / 1000).toFixed(1)} s)`,
  );
}

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
process.on('exit', () => groups.forEach(endGroup));

installPrograms();
const queue = files.values();
async function work(): Promise<void> {
  for (const file of queue) await run(file);
}
await Promise.all(Array.from({ length: Number(values.jobs) }, work));
console.log(`${totals.passed} passed, ${totals.failed} failed`);
process.exitCode = totals.failed === 0 && totals.passed > 0 ? 0 : 1;
