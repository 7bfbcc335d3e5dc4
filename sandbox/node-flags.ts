/** What a process that hosts isolates must be started with: isolated-vm requires it. */
export const ISOLATE_HOST_FLAGS = ['--no-node-snapshot'];
