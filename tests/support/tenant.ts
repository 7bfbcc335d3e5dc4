import { clientOf, modFiles } from './server.ts';

/** A new tenant on a running server, as its admin sees it. `mods` maps names to what `modFiles` takes. */
export async function newTenant(server, name, { mods = {}, policy, ...terms }: any = {}) {
  const { key } = await server.expectOk('POST', '/v1/tenants', { name, ...terms });
  const admin = clientOf(server.url, key);
  const push = (mod, source) => admin.expectOk('PUT', `/v1/mods/${mod}`, { files: modFiles(mod, source) });
  await Promise.all(Object.entries(mods).map(([mod, source]) => push(mod, source)));
  if (policy) await admin.expectOk('PUT', '/v1/policy', policy);
  return { ...admin, name, push };
}
