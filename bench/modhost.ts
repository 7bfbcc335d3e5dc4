// A real server with its defaults: keys, budgets, quotas and the audit log are all on.
import { clientOf, modFiles, startServer } from '../tests/support/server.ts';
import type { Scope } from './harness.ts';
import type { Target } from './load.ts';

export type Server = Awaited<ReturnType<typeof startServer>>;
export type Client = ReturnType<typeof clientOf>;

export const startModhost = (scope: Scope, args: string[] = []): Promise<Server> =>
  startServer(scope, { args });

let tenants = 0;

/** Makes a tenant with these mods, and resolves to a client key's view of it. */
export async function newTenant(server: Server, sources: readonly string[]): Promise<Client> {
  const { key } = await server.expectOk('POST', '/v1/tenants', { name: `tenant-${++tenants}` });
  const admin = clientOf(server.url, key);
  for (const [at, source] of sources.entries())
    await admin.expectOk('PUT', `/v1/mods/mod-${at}`, { files: modFiles(`mod-${at}`, source) });
  return clientOf(
    server.url,
    (await admin.expectOk('POST', '/v1/keys', { role: 'client', user: 'bench' })).key,
  );
}

export async function openSessions(client: Client, count: number, event = 'tool.call'): Promise<Target[]> {
  const targets: Target[] = [];
  while (targets.length < count)
    targets.push({ url: `${client.url}${(await client.open()).path}/events/${event}`, key: client.key });
  return targets;
}

export const copies = <T>(count: number, value: T): T[] => Array.from({ length: count }, () => value);
