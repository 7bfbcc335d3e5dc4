/** An isolate's only clock is the wall clock. Adding up its forward steps gives one that never goes back. */
export function createPerformance(wallClock: () => number = Date.now): { now(): number } {
  let last = wallClock();
  let elapsed = 0;
  return {
    now() {
      const time = wallClock();
      elapsed += Math.max(0, time - last);
      last = time;
      return elapsed;
    },
  };
}
