import type { Allowance } from '../../tenants/allowance.ts';

/** One workspace's part of its tenant's `workspaceBytes` quota. */
export class Share {
  bytes = 0;
  readonly allowance: Allowance;
  /** Throws on a node that has lost its lease. */
  readonly requireStanding: () => void;

  constructor(allowance: Allowance, requireStanding: () => void) {
    this.allowance = allowance;
    this.requireStanding = requireStanding;
  }

  get isOver(): boolean {
    return this.allowance.stocks.workspaceBytes > this.allowance.quotas.workspaceBytes;
  }

  /** Comes just before each write, so it also stops a node that has lost its lease. */
  grow(bytes: number): void {
    this.requireStanding();
    this.allowance.grow('workspaceBytes', bytes);
    this.bytes += bytes;
  }

  /** Takes in what was found on the disk, whatever the quota. */
  settle(bytes: number): void {
    this.allowance.stocks.workspaceBytes += bytes - this.bytes;
    this.bytes = bytes;
  }
}
