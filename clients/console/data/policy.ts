import { useState } from 'preact/hooks';
import { modNameOf, type ModPolicy, type Policy } from '../../../policy/document.ts';
import type { Mod, PolicyReport } from '../../sdk/admin-types.ts';
import { ApiError, type Modhost } from '../../sdk/index.ts';
import { useAccount } from '../app/account.ts';
import { type Loaded, useLoad } from './load.ts';

/** What a form that edits one mod's part of the policy is given. */
export interface SettingsProps {
  mod: Mod;
  policy: Policy;
  /** Saves a copy of the policy, once `edit` has changed it. */
  change: (edit: (policy: Policy) => void) => Promise<void>;
}

export interface Revision {
  policy: Policy;
  etag: string | undefined;
}

const OVERTAKEN =
  'Someone else has changed the policy since you opened this page, so nothing was saved. Reload the page, and make your change again.';

export async function readPolicy(api: Modhost, signal?: AbortSignal): Promise<Revision> {
  const { body, headers } = await api.exchange<Policy>('GET', '/v1/policy', { signal });
  return { policy: body, etag: headers.get('etag') ?? undefined };
}

export async function writePolicy(api: Modhost, { policy, etag }: Revision): Promise<PolicyReport> {
  try {
    return await api.request('PUT', '/v1/policy', { body: policy, headers: { 'if-match': etag } });
  } catch (error) {
    throw error instanceof ApiError && error.status === 412 ? new Error(OVERTAKEN) : error;
  }
}

/** Saving fails unless the policy is still the one that the page shows, so a stale form cannot bring back a grant. */
export function usePolicy(): Loaded<Revision> & { save: (policy: Policy) => Promise<PolicyReport> } {
  const { api } = useAccount();
  const loaded = useLoad('policy', (signal) => readPolicy(api, signal));
  const [written, setWritten] = useState<Revision>();
  const data = written ?? loaded.data;
  async function save(policy: Policy): Promise<PolicyReport> {
    const saved = await writePolicy(api, { policy, etag: data?.etag });
    // It reads back with references in place of the secrets that were typed.
    setWritten(await readPolicy(api));
    return saved;
  }
  return { ...loaded, data, save };
}

/** The key under which a table has a mod, which may be an id such as `guard@acme-tools`. */
export const keyFor = (table: object = {}, mod: string): string =>
  Object.hasOwn(table, mod) ? mod : (Object.keys(table).find((id) => modNameOf(id) === mod) ?? mod);

export function mergeSettings(policy: Policy, mod: string, settings: ModPolicy): void {
  const key = keyFor(policy.mods, mod);
  policy.mods = { ...policy.mods, [key]: { ...policy.mods?.[key], ...settings } };
}

const LISTS = { prepend: 'prependPlugins', append: 'appendPlugins' } as const;

export function setTier(policy: Policy, mod: string, tier: string): void {
  for (const [name, list] of Object.entries(LISTS)) {
    const others = (policy[list] ?? []).filter((id) => modNameOf(id) !== mod);
    const ids = name === tier ? [...others, mod] : others;
    policy[list] = ids.length > 0 ? ids : undefined;
  }
}

/** Swaps two mods of one managed tier. */
export function swapMods(policy: Policy, one: string, other: string): void {
  for (const ids of [policy.prependPlugins ?? [], policy.appendPlugins ?? []]) {
    const [from, to] = [one, other].map((mod) => ids.findIndex((id) => modNameOf(id) === mod)) as [
      number,
      number,
    ];
    if (from >= 0 && to >= 0) [ids[from], ids[to]] = [ids[to] as string, ids[from] as string];
  }
}
