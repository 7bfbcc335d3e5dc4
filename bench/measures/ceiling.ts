// How near workerd any server can come that gives each session's mod an isolated-vm isolate and a thread.
import { compare, inRounds, type Measure, type Row, type Scope, startLoad, WARM_UP_MS } from '../harness.ts';
import type { Target } from '../load.ts';
import { copies } from '../modhost.ts';
import { startBare, startWorkerd } from '../peers.ts';
import { CONNECTIONS, type Style, toolCall } from '../workload.ts';

async function rowsFor(scope: Scope, style: Style): Promise<Row[]> {
  const [load, bare, workerd] = [
    startLoad(scope),
    await startBare(scope, style),
    await startWorkerd(scope, style),
  ];
  const sessions = copies(CONNECTIONS, bare.url).map((url, at): Target => ({ url: `${url}/${at}` }));

  async function row(
    measure: string,
    connections: number,
    key: 'perSecond' | 'p50Ms',
    unit: string,
  ): Promise<Row> {
    const run = async (targets: Target[], ms?: number): Promise<number> =>
      (await load({ ...toolCall(), targets, ms }))[key];
    const [ours, theirs] = [sessions.slice(0, connections), copies(connections, workerd)];
    for (const targets of [ours, theirs]) await run(targets, WARM_UP_MS);
    const rounds = await inRounds({ ours: () => run(ours), theirs: () => run(theirs) });
    const pairs = rounds.map((round): [number, number] => [round.ours, round.theirs]);
    return compare({
      measure: `A bare server, \`${style} next(e)\`: ${measure}`,
      unit,
      peer: 'workerd',
      pairs,
    });
  }
  return [
    await row('32 sessions', CONNECTIONS, 'perSecond', 'req/s'),
    await row('p50 of one connection', 1, 'p50Ms', 'ms'),
  ];
}

export const ceiling: Measure = async (scope) => [
  ...(await rowsFor(scope, 'return')),
  ...(await rowsFor(scope, 'await')),
];
