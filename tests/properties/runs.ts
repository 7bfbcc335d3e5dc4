/** fast-check's settings: the same cases on every run, unless SEED or RUNS asks for others. */
export const runs = (usual: number) => ({
  seed: Number(process.env.SEED ?? 7420),
  numRuns: Number(process.env.RUNS ?? usual),
  includeErrorInReport: true,
});
