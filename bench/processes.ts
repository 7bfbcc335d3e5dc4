// What Linux says of a server and every process beneath it.
import { readdirSync, readFileSync } from 'node:fs';

function read(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    return '';
  }
}

const statOf = (pid: number | string): string[] => read(`${pid}/stat`).split(') ').at(-1)?.split(' ') ?? [];

export function treeOf(root: number): number[] {
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  const children = Map.groupBy(pids, (pid) => Number(statOf(pid)[1]));
  const beneath = (pid: number): number[] => [pid, ...(children.get(pid) ?? []).flatMap(beneath)];
  return beneath(root);
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** Pages that processes share are counted once. */
export const memoryBytes = (pids: number[]): number =>
  sum(pids.map((pid) => Number(/^Pss:\s+(\d+)/m.exec(read(`${pid}/smaps_rollup`))?.[1] ?? 0) * 1024));

const MS_A_TICK = 10;

const msIn = (stat: string[]): number => sum(stat.slice(11, 13).map(Number)) * MS_A_TICK;

/** The processor time that these have had so far: in all, and on their main threads. */
export const cpuMs = (pids: number[]): { all: number; main: number } => ({
  all: sum(pids.map((pid) => msIn(statOf(pid)))),
  main: sum(pids.map((pid) => msIn(statOf(`${pid}/task/${pid}`)))),
});
