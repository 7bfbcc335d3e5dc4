import type { ErrorBody, ErrorCode } from '../../policy/errors.ts';
import type { Need } from '../../policy/grants.ts';
import { overQuota } from '../../policy/quotas.ts';
import type { Session } from '../sessions/session.ts';
import type { Tenant } from '../tenants/tenant.ts';
import type { Audit } from './audit.ts';
import { clipped } from './decisions.ts';

const RECORD_CHARS = 400;

export interface CallRecord {
  method: string;
  mod: string;
  dispatch?: string;
  need?: Need;
  /** Why it was refused, if it was. */
  code?: ErrorCode;
}

/** Refusals that came while a tenant's log was full. The next record gives their number. */
const unrecorded = new WeakMap<Tenant, number>();

/** A call that cannot be put on record is not granted: this throws. */
export function recordCall(
  audit: Audit,
  session: Session,
  { method, mod, dispatch, need, code }: CallRecord,
): void {
  const { tenant, terms, roster } = session;
  const { allowance } = tenant;
  if (code === undefined) audit.requireRoom(tenant.id);
  if (!allowance.takeLog('audit', RECORD_CHARS)) {
    if (code === undefined) throw overQuota('logCharsPerMinute', allowance.quotas);
    unrecorded.set(tenant, (unrecorded.get(tenant) ?? 0) + 1);
    return;
  }
  const { digest, compiled } = roster.versionOf(mod) ?? {};
  audit.add(tenant.id, {
    kind: 'call',
    event: clipped(method, tenant) as string,
    outcome: code === undefined ? 'granted' : 'refused',
    user: terms.user,
    session: terms.id,
    dispatch,
    mod,
    version: compiled?.manifest.version,
    digest,
    grant: need && { kind: need.kind, target: clipped(need.target, tenant) },
    code,
    policyRevision: tenant.policyRevision,
    refusalsUnrecorded: unrecorded.get(tenant),
  });
  unrecorded.delete(tenant);
}

/** A refusal is on record, and in the feed, even if the mod catches it. */
export function recordRefusal(
  audit: Audit,
  session: Session,
  call: CallRecord,
  { code, message }: ErrorBody,
): void {
  const { mod, method } = call;
  if (!session.roster.versionOf(mod)) return;
  recordCall(audit, session, { ...call, code });
  session.log({ mod, level: 'warn', text: `A call of $.${method} was refused: ${message}` });
}
