// The replies of the administration API, as far as the console reads them. /openapi.json describes each.
import type { Grants, Need } from '../../../policy/grants.ts';
import type { Finding, OptionField, Uses } from '../../../policy/mod-facts.ts';
import type { Role } from '../../../policy/roles.ts';
import type { Data } from '../../sdk/index.ts';

export interface Page<Item> {
  items: Item[];
  cursor?: string;
}

export interface Me {
  tenant: string;
  role: Role;
  user?: string;
  keyId: string;
  version: string;
  isPolicyReadOnly: boolean;
}

export interface SessionSummary {
  id: string;
  user: string;
  cwd: string;
  surface: string | null;
  client?: string;
  createdAt: string;
  lastActiveAt: string;
  isAsleep: boolean;
}

export interface Mod {
  name: string;
  source: 'pushed' | 'folder';
  enabled: boolean;
  tier: string;
  version?: string;
  digest?: string;
  description?: string;
  uses?: Uses;
  userConfig: Record<string, OptionField>;
  grants: Grants;
  missingGrants: Need[];
  shadow: boolean;
  problem?: string;
}

export interface ModVersion {
  digest: string;
  version?: string;
  pushedAt: string;
  activatedAt?: string;
}

export interface Pushed {
  name: string;
  version?: string;
  digest: string;
  warnings: Finding[];
  missingGrants: Need[];
  isActive: boolean;
}

export interface Figures {
  calls: number;
  denied: number;
  failures: number;
  cpuMs: number;
  outboundCalls: number;
  p50Ms: number;
  p99Ms: number;
}

export interface ModUsage extends Figures {
  mod: string;
  series: (Figures & { at: string })[];
}

export interface Usage {
  since: string;
  until: string;
  stepMinutes: number;
  quotas: Record<string, { used: number; limit: number }>;
  mods: ModUsage[];
}

export interface AuditRecord extends Data {
  id: string | number;
  at: string;
  kind: 'decision' | 'call' | 'admin' | 'gap';
  event: string;
  outcome: string;
  user?: string;
  session?: string;
  dispatch?: string;
  tool?: string;
  mod?: string;
  subject?: string;
  grant?: Need;
  mods?: { mod: string; version?: string; did: string; changed: string[]; ms: number; would?: string }[];
  payload?: { input?: unknown; result?: unknown; omitted?: string };
}

export interface Key {
  id: string;
  role: Role;
  user?: string;
  label?: string;
  createdAt: string;
  expiresAt?: string;
}

export interface Tenant {
  name: string;
  createdAt: string;
  quotas: Record<string, number>;
  maxGrants?: Grants;
}
