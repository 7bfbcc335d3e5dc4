// What Linux says of a server and the processes beneath it. Any of them may end while it is being read.
import { readdirSync, readFileSync } from 'node:fs';
import { until } from '../support/server.ts';

export const ON_LINUX = { skip: process.platform !== 'linux' && 'it reads /proc' };

function orElse(fallback, read) {
  try {
    return read();
  } catch {
    return fallback;
  }
}
const read = (path): string => orElse('', () => readFileSync(`/proc/${path}`, 'utf8'));
const list = (path): string[] => orElse([], () => readdirSync(`/proc/${path}`));

const threadsOf = (pid) => list(`${pid}/task`).map((thread) => `${pid}/task/${thread}`);

function descendantsOf(pid): string[] {
  const children = threadsOf(pid).flatMap((thread) => read(`${thread}/children`).match(/\d+/g) ?? []);
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

export const workersOf = ({ child }) =>
  descendantsOf(child.pid).filter((pid) => /^[^\0]*node\0.*worker\.js/s.test(read(`${pid}/cmdline`)));

export function usageOf(pids) {
  const sum = (amountOf) => pids.reduce((total, pid) => total + amountOf(pid), 0);
  return {
    processes: pids.length,
    memoryMiB: Math.round(
      sum((pid) => Number(/^VmRSS:\s+(\d+)/m.exec(read(`${pid}/status`))?.[1] ?? 0)) / 1024,
    ),
    threads: sum((pid) => threadsOf(pid).length),
    handles: sum((pid) => list(`${pid}/fd`).length),
  };
}

/** CPU time so far, with that of children that have ended. The kernel counts it in hundredths. */
export function cpuSecondsOf(pid): number {
  const ticks = read(`${pid}/stat`).split(') ').at(-1)!.split(' ').slice(11, 15);
  return ticks.reduce((sum, count) => sum + Number(count), 0) / 100;
}

/** Waits until each of the workers' threads has been seen at rest. One that spins never is, however busy the machine. */
export async function untilNothingSpins(server, ms = 60_000) {
  let running = workersOf(server).flatMap(threadsOf);
  await until(
    () => (running = running.filter((thread) => /\) R /.test(read(`${thread}/stat`)))).length === 0,
    ms,
  );
}
