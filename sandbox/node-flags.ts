/** What a process that hosts isolates must be started with: isolated-vm requires it. */
export const ISOLATE_HOST_FLAGS = ['--no-node-snapshot'];

/**
 * Each isolate compiles its own copy of the same prelude, and collects a tiny heap. With V8's defaults, which
 * suit one large isolate, optimizing them all costs more time than it saves, and 3 MB each. Loops are still
 * optimized as they run.
 */
export const WORKER_V8_FLAGS = [
  '--no-parallel-scavenge',
  '--invocation-count-for-maglev=4000',
  '--invocation-count-for-turbofan=15000',
];
