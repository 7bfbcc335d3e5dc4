// What an admin is told of a mod.
import { banOn, guardOf, policyOf, seatMods } from '../../policy/document.ts';
import { missingGrants } from '../../policy/grant-sets.ts';
import { grantCommand } from '../../policy/grants.ts';
import { missedEvents } from '../../policy/guard.ts';
import type { Data } from '../../policy/shapes.ts';
import { inChainOrder, type ModTier } from '../../policy/tiers.ts';
import type { Finding, Uses } from '../../sandbox/bundle.ts';
import type { Database } from '../storage/database.ts';
import { fromOptionalColumn, fromOptionalTimeColumn, fromTimeColumn, toColumn } from '../storage/text.ts';
import type { ModVersion } from '../tenants/mod-version.ts';
import type { InstalledMod, Tenant } from '../tenants/tenant.ts';

const NO_USES: Uses = {
  events: [],
  calls: [],
  env: { reads: [], writes: [] },
  state: { reads: [], writes: [] },
};

export const tierOf = (tenant: Tenant, name: string): ModTier =>
  seatMods(tenant.policy, [name]).find((seat) => seat.name === name)?.tier ?? 'user';

export const summaryOf = ({
  digest,
  compiled,
}: ModVersion): { version?: string; digest: string; uses: Uses } => ({
  version: compiled.manifest.version,
  digest,
  uses: compiled.module?.uses ?? NO_USES,
});

export function changedFiles({ files: before }: ModVersion, { files: after }: ModVersion): Data {
  const differs = (path: string, bytes: Uint8Array): boolean =>
    Buffer.compare(before.get(path) ?? bytes, bytes) !== 0;
  return {
    added: [...after.keys()].filter((path) => !before.has(path)),
    changed: [...after].flatMap(([path, bytes]) => (differs(path, bytes) ? path : [])),
    removed: [...before.keys()].filter((path) => !after.has(path)),
  };
}

export function describeVersion(tenant: Tenant, version: ModVersion): Data {
  const { name } = version;
  const { grants = {}, env = {} } = policyOf(tenant.policy, name);
  const summary = summaryOf(version);
  const missing = missingGrants(summary.uses, grants, Object.keys(env));
  return {
    name,
    ...summary,
    missingGrants: missing,
    grantCommand: missing.length > 0 ? grantCommand(name, missing) : undefined,
  };
}

export function warningsOf(tenant: Tenant, { name, warnings, compiled: { module } }: ModVersion): Finding[] {
  if (!module) return warnings;
  const tier = tierOf(tenant, name);
  const ban = banOn(tenant.policy, tier);
  const notes = [
    ban && `the policy's ${ban} keeps this mod from running`,
    missedEvents(module.uses.events, tier, guardOf(tenant.policy)),
  ];
  return [...warnings, ...notes.flatMap((message) => (message ? { file: module.path, message } : []))];
}

export function describeMod(
  tenant: Tenant,
  { name, source, isEnabled, version, problem }: InstalledMod,
): Data & { tier: ModTier } {
  const { grants = {}, shadow = false } = policyOf(tenant.policy, name);
  const { description, userConfig = {} } = version?.compiled.manifest ?? {};
  return {
    name,
    source,
    enabled: isEnabled,
    tier: tierOf(tenant, name),
    missingGrants: [],
    ...(version && describeVersion(tenant, version)),
    description,
    userConfig,
    grants,
    shadow,
    problem,
  };
}

export function listMods(tenant: Tenant): Data[] {
  const seats = seatMods(
    tenant.policy,
    tenant.mods.map(({ name }) => name),
  );
  return inChainOrder(
    seats.flatMap(({ name }) => tenant.mod(name) ?? []).map((mod) => describeMod(tenant, mod)),
  );
}

export async function listVersions(db: Database, tenant: Tenant, name: string): Promise<Data[]> {
  const rows = await db
    .selectFrom('mod_versions')
    .select(['digest', 'version', 'pushed_at', 'activated_at'])
    .where((row) => row.and({ tenant: tenant.id, name: toColumn(name) }))
    .orderBy('pushed_at', 'desc')
    .execute();
  return rows.map((row) => ({
    digest: row.digest,
    version: fromOptionalColumn(row.version),
    pushedAt: fromTimeColumn(row.pushed_at),
    activatedAt: fromOptionalTimeColumn(row.activated_at),
  }));
}
