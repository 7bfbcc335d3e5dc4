// The first migration. It is released, so it never changes. schema.ts says what the columns mean.
import { type Kysely, sql } from 'kysely';
import type { Tables } from './schema.ts';

const TENANT = 'tenant text not null references tenants (id) on delete cascade';
const SESSION = 'session text not null references sessions (id) on delete cascade';
const STORE_OWNER = 'tenant text not null, user_id text not null, mod text not null';

// A large column comes last, so that SQLite reads the others without paging through it.
const STATEMENTS = [
  'create table settings (name text primary key, value text not null)',
  `create table nodes (
    id text primary key, url text not null, operator_hash text not null, is_draining integer not null,
    expires_at bigint not null)`,
  'create table notices (id text primary key, sent_at bigint not null, body text not null)',
  `create table tenants (
    id text primary key, name text not null unique, created_at bigint not null, revision integer not null,
    quotas text not null, max_grants text, policy_revision integer not null, policy text not null)`,
  `create table keys (
    id text primary key, ${TENANT}, hash text not null unique, role text not null, user_id text, label text,
    created_at bigint not null, expires_at bigint)`,
  'create index keys_by_tenant on keys (tenant, id)',
  `create table users (
    ${TENANT}, user_id text not null, seen_at bigint not null, client text, primary key (tenant, user_id))`,
  `create table secrets (
    ${TENANT}, name text not null, updated_at bigint not null, value text not null,
    primary key (tenant, name))`,
  `create table mods (
    ${TENANT}, name text not null, digest text, is_enabled integer not null, primary key (tenant, name))`,
  `create table mod_versions (
    tenant text not null, name text not null, digest text not null, version text, pushed_at bigint not null,
    activated_at bigint, bytes integer not null, compiler text not null, compiled text not null,
    files text not null,
    primary key (tenant, name, digest),
    foreign key (tenant, name) references mods (tenant, name) on delete cascade)`,
  `create table sessions (
    id text primary key, ${TENANT}, user_id text not null, alias text,
    node text references nodes (id) on delete set null, fence integer not null,
    created_at bigint not null, active_at bigint not null, feed_ceiling bigint not null,
    workspace_bytes bigint not null, terms text not null, kept text not null,
    unique (tenant, user_id, alias))`,
  'create index sessions_by_age on sessions (tenant, created_at, id)',
  'create index sessions_by_node on sessions (node)',
  'create index sessions_by_activity on sessions (active_at)',
  `create table session_state (
    ${SESSION}, key text not null, chars integer not null, entry text not null, primary key (session, key))`,
  `create table sideloads (
    ${SESSION}, position integer not null, bytes integer not null, files text not null,
    primary key (session, position))`,
  `create table stores (
    ${STORE_OWNER}, chars integer not null, last_version bigint not null, primary key (tenant, user_id, mod))`,
  `create table store_entries (
    ${STORE_OWNER}, key text not null, chars integer not null, version bigint not null,
    first_version bigint not null, value text not null,
    primary key (tenant, user_id, mod, key),
    foreign key (tenant, user_id, mod) references stores (tenant, user_id, mod) on delete cascade)`,
  `create table audit (
    tenant text not null, id text not null, kind text not null, event text not null, outcome text not null,
    user_id text, session text, tool text, mods text not null, record text not null, payload text,
    primary key (tenant, id))`,
  `create table usage (
    tenant text not null, minute integer not null, mod text not null, writer text not null,
    counts text not null, primary key (tenant, minute, mod, writer))`,
];

export async function createFormat1(db: Kysely<Tables>): Promise<void> {
  for (const statement of STATEMENTS) await sql.raw(statement).execute(db);
}
