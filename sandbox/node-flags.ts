/** What a process that hosts isolates must be started with. */
export const ISOLATE_HOST_FLAGS = [
  // isolated-vm requires it.
  '--no-node-snapshot',
  // Mods are promised Uint8Array's base64 methods, which Node 24 keeps behind a flag.
  ...('fromBase64' in Uint8Array ? [] : ['--js-base-64']),
];
