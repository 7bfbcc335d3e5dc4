// Isolates that have run the prelude and nothing of any mod's, so that a session need not wait for that.
import { LIMITS } from '../../policy/limits.ts';
import { Isolate } from './isolate.ts';

/** Long enough for the session that took them to have opened. */
const REFILL_MS = 20;

const spares: Isolate[] = [];
let wanted = 0;
let refill: NodeJS.Timeout | undefined;
let isKeeping = false;

/** For a process that will open many sessions. */
export function keepSpareIsolates(): void {
  isKeeping = true;
}

async function addSpare(): Promise<void> {
  const spare = new Isolate('mod');
  spares.push(spare);
  await spare.prepared.catch(() => {});
  if (spares.length < wanted) refill?.refresh();
}

/** It keeps no more than it has been asked for, so a worker that serves one small session holds few. */
export function takeModIsolate(): Isolate {
  if (!isKeeping) return new Isolate('mod');
  const spare = spares.shift();
  if (!spare) wanted = Math.min(wanted + 1, LIMITS.spareIsolates);
  refill = (
    refill ?? setTimeout(() => void (spares.length < wanted && addSpare()), REFILL_MS).unref()
  ).refresh();
  return spare ?? new Isolate('mod');
}
