import type { Allowance } from '../../tenants/allowance.ts';

/** One workspace's part of its tenant's `workspaceBytes` quota. */
export class Share {
  bytes = 0;
  readonly allowance: Allowance;

  constructor(allowance: Allowance) {
    this.allowance = allowance;
  }

  get isOver(): boolean {
    return this.allowance.stocks.workspaceBytes > this.allowance.quotas.workspaceBytes;
  }

  grow(bytes: number): void {
    this.allowance.grow('workspaceBytes', bytes);
    this.bytes += bytes;
  }

  /** Takes in what was found on the disk, whatever the quota. */
  settle(bytes: number): void {
    this.allowance.stocks.workspaceBytes += bytes - this.bytes;
    this.bytes = bytes;
  }
}
