import { type Grants, isGranted, isServed, needOf } from './grants.ts';
import type { Data } from './shapes.ts';
import type { Tier } from './tiers.ts';

export interface Party {
  name: string;
  tier: Tier;
  grants: Grants;
  /** The names of the variables that the tenant gave this mod. */
  envNames: readonly string[];
}

/** Whether a mod may hear another's `$` call. Hearing a call is as good as making it, so it takes the same grant. */
export function mayHear(
  listener: Party,
  call: { caller: Party; method: string; input: Data },
  serves: readonly string[],
): boolean {
  if (listener.tier !== 'user' || listener.name === call.caller.name) return true;
  const need = needOf(call.method, call.input);
  if (need === undefined) return true;
  if (need.kind === 'env' && call.caller.envNames.includes(need.target ?? '')) return false;
  const isPrivateWorld = (need.kind === 'fs' || need.kind === 'env') && !isServed(serves, call.method);
  return isPrivateWorld || isGranted(listener.grants, need);
}
