import { freezeDeep } from './freeze.ts';

// Bound now, because `globalThis` is itself a global that a mod may reassign.
const realm = globalThis;

export function defineGlobal(name: string, value: unknown): void {
  Object.defineProperty(realm, name, { value, writable: true, configurable: true });
}

/** Defines globals that are loaded together when one is first read. A mod may assign them like any other. */
export function defineLazy<Name extends string>(names: Name[], load: () => Record<Name, unknown>): void {
  let loaded: Record<Name, unknown> | undefined;
  for (const name of names) {
    const get = (): unknown => (loaded ??= load())[name];
    const set = (value: unknown): void => defineGlobal(name, value);
    freezeDeep(get, set);
    Object.defineProperty(realm, name, { get, set, configurable: true });
  }
}
