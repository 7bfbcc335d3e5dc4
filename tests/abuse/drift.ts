/** How far each measure may rise. Resident memory never lies quite still. */
const SLACK = { memoryMiB: 16, threads: 2, handles: 4, processes: 0 };

/** The lowest tenth, which a leak lifts and garbage does not. */
const floorOf = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 10)];

/**
 * Sets the last third of a run's samples against the middle third, by their floors. The first third is
 * left for caches to fill.
 */
export function driftOf(samples) {
  const third = Math.floor(samples.length / 3);
  return Object.entries(SLACK).map(([measure, slack]) => {
    const values = samples.map((sample) => sample[measure]);
    const [middle, last] = [floorOf(values.slice(third, -third)), floorOf(values.slice(-third))];
    return { measure, middle, last, isFlat: last <= middle + slack };
  });
}
