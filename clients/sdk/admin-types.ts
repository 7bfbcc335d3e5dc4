// The replies of the administration API, for the command line and the console. /openapi.json describes each.
import type { Grants, Need } from '../../policy/grants.ts';
import type { Finding, OptionField, Uses } from '../../policy/mod-facts.ts';
import type { Role } from '../../policy/roles.ts';
import type { Data } from './types.ts';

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
  /** The variables that the tenant's mods set with `$.env.set`. */
  variablesSet: string[];
}

export interface Version {
  version?: string;
  digest?: string;
  uses?: Uses;
}

export interface Mod extends Version {
  name: string;
  source: 'pushed' | 'folder';
  enabled: boolean;
  tier: string;
  description?: string;
  userConfig: Record<string, OptionField>;
  grants: Grants;
  withheld: Grants;
  /** It loads only as a managed mod, and the policy does not list it, so it does not run. */
  isUnlisted?: true;
  /** A guard may deny, answer or change an event, and a watcher only hears it. Absent with no active version. */
  role?: 'guard' | 'watcher';
  /** What its source says that it needs. A target of `*` says that the source does not tell which. */
  needs: Need[];
  /** The needs that are neither granted nor withheld. */
  missingGrants: Need[];
  grantCommand?: string;
  /** Why a part of it does not work, each with its remedy. */
  problems: string[];
  /** Calls that a limit or a person's machine refused lately. */
  refusals: string[];
  shadow: boolean;
  problem?: string;
}

export interface StoredVersion extends Version {
  digest: string;
  pushedAt: string;
  activatedAt?: string;
}

/** A mod that was asked for by name. */
export interface WholeMod extends Mod {
  /** Newest first. */
  versions: StoredVersion[];
}

export interface Pushed
  extends
    Version,
    Pick<Mod, 'name' | 'isUnlisted' | 'role' | 'needs' | 'missingGrants' | 'grantCommand' | 'problems'> {
  /** What this push granted. */
  granted: Need[];
  warnings: Finding[];
  isActive: boolean;
  previous?: Version;
  changedFiles?: Record<'added' | 'changed' | 'removed', string[]>;
}

export interface PolicyReport {
  revision: number;
  ignored: string[];
  warnings: string[];
}

export interface Secret {
  name: string;
  updatedAt: string;
}

export interface Figures {
  calls: number;
  denied: number;
  failures: number;
  cpuMs: number;
  outboundCalls: number;
  /** Absent where no hook ran. */
  p50Ms?: number;
  p99Ms?: number;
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

export interface AuditRecord {
  id: string;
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
  code?: string;
  /** The client refused the call, and not the server. */
  isClients?: true;
  /** Why a mod lost its variables. */
  reason?: string;
  hasRun?: boolean;
  /** Set if the node was lost while the event was at the agent: when it went there. */
  openSince?: string;
  keyId?: string;
  details?: Data;
  from?: string;
  to?: string;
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

export interface User {
  user: string;
  lastSeenAt: string;
  client?: string;
}

export interface Tenant {
  name: string;
  createdAt: string;
  quotas: Record<string, number>;
  maxGrants?: Grants;
}
