/** What a mod that was restored from a snapshot had counted in its earlier isolates. */
let earlierMs = 0;

export function addEarlierTime(ms: number): void {
  earlierMs += ms;
}

/** An isolate's only clock is the wall clock. Adding up its forward steps gives one that never goes back. */
export function createPerformance(wallClock: () => number = Date.now): { now(): number } {
  let last = wallClock();
  let elapsed = 0;
  return {
    now() {
      const time = wallClock();
      elapsed += Math.max(0, time - last);
      last = time;
      return earlierMs + elapsed;
    },
  };
}
