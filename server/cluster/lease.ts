// A node's row in `nodes` is its lease on all of its sessions: deleting the row frees them. Times are the
// database's, so nodes' clocks need not agree.
import type pg from 'pg';

const NOW = '(extract(epoch from clock_timestamp()) * 1000)::bigint';

export interface NodeRow {
  id: string;
  url: string;
  is_draining: number;
}

export async function takeLease(
  line: pg.Client,
  node: { id: string; url: string; operatorHash: string; leaseMs: number },
): Promise<void> {
  await line.query(
    `insert into nodes (id, url, operator_hash, is_draining, expires_at) values ($1, $2, $3, 0, ${NOW} + $4)`,
    [node.id, node.url, node.operatorHash, node.leaseMs],
  );
}

/** False if another node has ended the lease. One that ran out unnoticed, as in an outage, goes on. */
export async function renewLease(
  line: pg.Client,
  node: { id: string; isDraining: boolean; leaseMs: number },
): Promise<boolean> {
  const { rowCount } = await line.query(
    `update nodes set expires_at = ${NOW} + $2, is_draining = $3 where id = $1`,
    [node.id, node.leaseMs, Number(node.isDraining)],
  );
  return rowCount === 1;
}

export const RUN_OUT = `expires_at < ${NOW}`;
