// How a bundle shows its variables to the guest, so that a snapshot can save and restore them. The loader writes
// this side of it (loader/expose.ts), and the guest calls it (guest/snapshot/).

/** Reads the variable at `index`, or with `isWrite` assigns it. */
export type Access = (index: number, isWrite?: boolean, value?: unknown) => unknown;

/** The variables that a function or class closes over. */
export interface Captures {
  /** A letter for each: `SHARED` if a closure assigns it, otherwise `CONSTANT`. */
  kinds: string;
  access: Access;
}

export const SHARED = 's';
export const CONSTANT = 'c';

/** While a probe is set, a function that is called reports to it, and runs none of its own code. */
export type Probe = (site: number, kinds: string, access: Access) => void;

export interface ModuleExposure extends Captures {
  /** The name by which the code calls its probe. Only a function whose source has it may be probed. */
  probeName: string;
  setProbe(probe: Probe | undefined): void;
}

/** A new function like the one at `site`, which finds its variables in `cells`. Nothing for a site that it lacks. */
export type Copier = (site: number, cells: { value: unknown }[]) => unknown;

export interface ClassExposure extends Captures {
  /** Set if its instances have private members. It gives `false` for any other object. */
  readPrivate?: (instance: object) => unknown[] | false;
  writePrivate?: (instance: object, values: unknown[]) => void;
}

export interface Expose {
  module(exposure: ModuleExposure): void;
  copies(copier: Copier): void;
  class(constructor: object, exposure: ClassExposure): void;
}
