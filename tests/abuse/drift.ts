import { median } from '../support/median.ts';

/** How far each measure may rise. Resident memory never lies quite still. */
const SLACK = { memoryMiB: 16, threads: 2, handles: 4, processes: 0 };

/**
 * Sets the last third of a run's samples against the middle third, by their medians. The first third is
 * left for caches to fill. V8 now and then hands back tens of MiB and takes them again, which would move a
 * minimum or a mean.
 */
export function driftOf(samples) {
  const third = Math.floor(samples.length / 3);
  return Object.entries(SLACK).map(([measure, slack]) => {
    const values = samples.map((sample) => sample[measure]);
    const [middle, last] = [median(values.slice(third, -third)), median(values.slice(-third))];
    return { measure, middle, last, isFlat: last <= middle + slack };
  });
}
