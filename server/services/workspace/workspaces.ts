import { hash } from 'node:crypto';
import { join } from 'node:path';
import { Workspace } from './workspace.ts';

/** Where workspaces lie: by tenant and then by user, so that either can be erased whole. */
export class Workspaces {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  folderOf(tenant: string, user: string): string {
    return join(this.#root, tenant, hash('sha256', JSON.stringify(user)).slice(0, 32));
  }

  removeUser(tenant: string, user: string): Promise<void> {
    return new Workspace({ folder: this.folderOf(tenant, user), cwd: '/' }).remove();
  }

  removeTenant(tenant: string): Promise<void> {
    return new Workspace({ folder: join(this.#root, tenant), cwd: '/' }).remove();
  }
}
