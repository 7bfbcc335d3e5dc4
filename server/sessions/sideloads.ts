import { banOn } from '../../policy/document.ts';
import { ModhostError } from '../../policy/errors.ts';
import { sideloadId } from '../../policy/sideloads.ts';
import type { ModFiles } from '../../sandbox/bundle.ts';
import type { ModVersion } from '../tenants/mod-version.ts';
import type { Tenant } from '../tenants/tenant.ts';
import type { Versions } from '../tenants/versions.ts';

export const sideloadBan = ({ policy }: Tenant): string | undefined =>
  policy.disableSideloadFlags ? 'disableSideloadFlags' : banOn(policy, 'user');

export async function compileSideloads(
  versions: Versions,
  tenant: Tenant,
  plugins: readonly ModFiles[],
): Promise<ModVersion[]> {
  const sideloads: ModVersion[] = [];
  for (const files of plugins) {
    const version = await versions.compile(tenant.id, files);
    // It may be a copy of an installed mod, and a digest must name one mod.
    const sideload = { ...version, name: sideloadId(version.name), digest: sideloadId(version.digest) };
    if (sideloads.some(({ name }) => name === sideload.name))
      throw new ModhostError('BAD_INPUT', `plugins holds two mods named ${version.name}.`);
    sideloads.push(sideload);
  }
  return sideloads;
}
