import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { availableParallelism, getPriority } from 'node:os';
import t from 'tap';
import { DEFAULT_QUOTAS } from '../../policy/quotas.ts';
import { workersOf } from '../support/processes.ts';
import { startServer, until } from '../support/server.ts';

const CORES = availableParallelism();
const skip =
  (!existsSync('/proc/self/autogroup') && 'the kernel has no autogroups') ||
  (CORES >= DEFAULT_QUOTAS.longTurns && 'a tenant cannot fill this many cores');

const mods = {
  busy: `
    on('tool.call', { tool: 'Bash' }, () => ({ deny: 'guarded' }));
    on('tool.call', { tool: 'Spin' }, ($, e) => {
      while (Date.now() < e.until);
      return { result: 'spun' };
    });`,
};

const groupNiceOf = (pid) => Number(/nice (\d+)/.exec(readFileSync(`/proc/${pid}/autogroup`, 'utf8'))![1]);
const hasLoweredThread = (pid) =>
  readdirSync(`/proc/${pid}/task`).some((thread) => {
    try {
      return getPriority(Number(thread)) > getPriority();
    } catch {
      return false;
    }
  });

t.test('a worker gives way while its long turns fill the cores, and its guards hold', { skip }, async (t) => {
  const server = await startServer(t, { mods });
  const [guarded, ...spinners] = await Promise.all(Array.from({ length: CORES + 1 }, () => server.open()));
  const spinning = spinners.map((session) => session.callTool({ tool: 'Spin', until: Date.now() + 4000 }));

  const worker = await until(() => workersOf(server).find((pid) => groupNiceOf(pid) > 0));
  t.equal(workersOf(server).filter((pid) => groupNiceOf(pid) > 0).length, 1, 'the spare is left alone');
  t.equal(groupNiceOf(server.child.pid), groupNiceOf('self'), 'and so is the server');
  t.equal(getPriority(Number(worker)), getPriority(), 'its main thread still watches the clocks');
  t.match(await guarded!.callTool({ tool: 'Bash' }), {
    result: { deny: 'guarded' },
    failures: { length: 0 },
  });

  for (const step of await Promise.all(spinning)) t.strictSame(step.result, { result: 'spun' });
  t.ok(
    await until(() => groupNiceOf(worker) === 0 && !hasLoweredThread(worker)),
    'it gets its priority back',
  );
});
