// Where a request's processor time goes, at 32 connections.
import { cpuMsOf, descendantsOf } from '../../tests/support/processes.ts';
import { figure, type Measure, ROUND_MS, type Row, type Scope, startLoad, WARM_UP_MS } from '../harness.ts';
import type { Target } from '../load.ts';
import { copies, newTenant, openSessions, startModhost } from '../modhost.ts';
import { type Peer, startEcho, startWorkerd } from '../peers.ts';
import { CONNECTIONS, MODS, toolCall, UNMATCHED } from '../workload.ts';

async function rowFor(scope: Scope, measure: string, source: string, peer: Peer): Promise<Row> {
  const [server, load] = [await startModhost(scope), startLoad(scope)];
  const targets = await openSessions(await newTenant(server, copies(3, source)), CONNECTIONS);

  /** Microseconds a request, for each group of processes. */
  async function spentBy(groups: number[][], aimedAt: Target[]): Promise<{ all: number; main: number }[]> {
    await load({ ...toolCall(), targets: aimedAt, ms: WARM_UP_MS });
    const before = groups.map(cpuMsOf);
    const { count } = await load({ ...toolCall(), targets: aimedAt, ms: 2 * ROUND_MS });
    const each = (now: number, then = 0): number => (1000 * (now - then)) / count;
    return groups
      .map(cpuMsOf)
      .map(({ all, main }, at) => ({ all: each(all, before[at]?.all), main: each(main, before[at]?.main) }));
  }
  const pid = server.child.pid as number;
  const nothing = { all: 0, main: 0 };
  const [inServer = nothing, inWorker = nothing] = await spentBy([[pid], descendantsOf(pid)], targets);
  const [inPeer = nothing] = await spentBy([[peer.pid]], copies(CONNECTIONS, peer));
  const parts = {
    server: inServer.all,
    "worker's main thread": inWorker.main,
    'its other threads': inWorker.all - inWorker.main,
  };
  return {
    measure: `Processor time a request: ${measure}`,
    modhost: Object.entries(parts)
      .map(([part, us]) => `${part} ${Math.round(us)} µs`)
      .join(', '),
    beside: `${peer.name}: ${Math.round(inPeer.all)} µs`,
    result: `${figure((inServer.all + inWorker.all) / inPeer.all)}×`,
  };
}

export const profile: Measure = async (scope) => [
  await rowFor(scope, '`return next(e)`', MODS.return, await startWorkerd(scope, 'return')),
  await rowFor(scope, '`await next(e)`', MODS.await, await startWorkerd(scope, 'await')),
  await rowFor(scope, 'no hook matches', UNMATCHED, await startEcho(scope)),
];
