import type { AuditRecord } from '../../clients/sdk/admin-types.ts';
import type { Modhost } from '../../clients/sdk/index.ts';
import { grantCommand, type Need } from '../../policy/grants.ts';

/** Source does not tell which programs and hosts a mod will name, but the audit log of a run does. */
export async function grantsUsed(modhost: Modhost): Promise<string | undefined> {
  const options = { query: { kind: 'call' }, headers: { accept: 'application/x-ndjson' } };
  const needs = new Map<string, Need>();
  let mod: string | undefined;
  for await (const { data } of modhost.stream<AuditRecord>('GET', '/v1/audit', options)) {
    if (!data.grant) continue;
    needs.set(JSON.stringify(data.grant), data.grant);
    mod = data.mod;
  }
  return mod && `To do the same on a server, it needs:\n  ${grantCommand(mod, [...needs.values()])}`;
}
