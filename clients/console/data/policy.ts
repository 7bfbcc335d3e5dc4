import { modNameOf } from '../../../policy/document.ts';
import type { Grants } from '../../../policy/grants.ts';
import type { Data, Modhost } from '../../sdk/index.ts';
import type { Mod } from './types.ts';

export interface ModSettings {
  onFailure?: string;
  shadow?: boolean;
  grants?: Grants;
}

export interface PolicyDocument {
  prependPlugins?: string[];
  appendPlugins?: string[];
  pluginConfigs?: Record<string, { options?: Data }>;
  mods?: Record<string, ModSettings>;
}

/** What a form that edits one mod's part of the policy is given. */
export interface SettingsProps {
  mod: Mod;
  policy: PolicyDocument;
  onSaved: () => void;
}

export interface Revision {
  policy: PolicyDocument;
  etag: string | undefined;
}

export interface Saved {
  ignored: string[];
  warnings: string[];
}

export async function readPolicy(api: Modhost, signal?: AbortSignal): Promise<Revision> {
  const { body, headers } = await api.exchange<PolicyDocument>('GET', '/v1/policy', { signal });

  return { policy: body, etag: headers.get('etag') ?? undefined };
}

export const writePolicy = (api: Modhost, { policy, etag }: Revision): Promise<Saved> =>
  api.request('PUT', '/v1/policy', { body: policy, headers: { 'if-match': etag } });

/** Applies a change to the policy as it is now, so that nobody else's change is undone. */
export async function changePolicy(api: Modhost, change: (policy: PolicyDocument) => void): Promise<Saved> {
  const revision = await readPolicy(api);
  change(revision.policy);
  return writePolicy(api, revision);
}

/** The key under which a table has a mod, which may be an id such as `guard@acme-tools`. */
export const keyFor = (table: object = {}, mod: string): string =>
  Object.hasOwn(table, mod) ? mod : (Object.keys(table).find((id) => modNameOf(id) === mod) ?? mod);

export function mergeSettings(policy: PolicyDocument, mod: string, settings: ModSettings): void {
  const key = keyFor(policy.mods, mod);
  policy.mods = { ...policy.mods, [key]: { ...policy.mods?.[key], ...settings } };
}

const LISTS = { prepend: 'prependPlugins', append: 'appendPlugins' } as const;

export function setTier(policy: PolicyDocument, mod: string, tier: string): void {
  for (const [name, list] of Object.entries(LISTS)) {
    const others = (policy[list] ?? []).filter((id) => modNameOf(id) !== mod);
    const ids = name === tier ? [...others, mod] : others;
    policy[list] = ids.length > 0 ? ids : undefined;
  }
}

/** Swaps two mods of one managed tier. */
export function swapMods(policy: PolicyDocument, one: string, other: string): void {
  for (const ids of [policy.prependPlugins ?? [], policy.appendPlugins ?? []]) {
    const [from, to] = [one, other].map((mod) => ids.findIndex((id) => modNameOf(id) === mod)) as [
      number,
      number,
    ];
    if (from >= 0 && to >= 0) [ids[from], ids[to]] = [ids[to] as string, ids[from] as string];
  }
}
