// A mod that a client brings goes by an id that no installed mod can have, since no name holds an "@".
// So whatever it calls itself, its store, state, grants and options are its own.
const SUFFIX = '@sideload';

export const sideloadId = (name: string): string => name + SUFFIX;

export const isSideload = (mod: string): boolean => mod.endsWith(SUFFIX);

export const ownNameOf = (mod: string): string => (isSideload(mod) ? mod.slice(0, -SUFFIX.length) : mod);
