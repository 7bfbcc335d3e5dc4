import { EventEmitter } from 'node:events';
import type { Policy } from '../../policy/document.ts';
import type { ModVersion } from './mod-version.ts';

/** A mod that is installed. With a `problem`, its latest files were refused, and any `version` is an earlier one. */
export interface InstalledMod {
  name: string;
  version?: ModVersion;
  problem?: string;
}

/** What one tenant's sessions run, and under what policy. */
export class Tenant extends EventEmitter<{ change: [] }> {
  readonly name: string;
  policy: Policy = {};
  /** In load order. */
  mods: readonly InstalledMod[] = [];

  constructor(name: string) {
    super();
    this.setMaxListeners(0);
    this.name = name;
  }

  update(changes: Partial<Pick<Tenant, 'policy' | 'mods'>>): void {
    Object.assign(this, changes);
    this.emit('change');
  }
}
