// Grants taken as sets: what a mod lacks, and what lies beyond the operator's ceiling.
import { ALL_METHODS } from './catalog.ts';
import { type Grants, isGranted, type Need, needOf } from './grants.ts';
import type { GrantKind } from './methods.ts';
import type { Data } from './shapes.ts';

export const needsIn = (grants: Grants): Need[] =>
  (Object.entries(grants) as [GrantKind, boolean | string[]][]).flatMap(([kind, held]) => {
    if (typeof held === 'boolean') return held ? [{ kind }] : [];
    const spelt = (target: string): string =>
      kind === 'http' ? target.toLowerCase().replace(/:(80|443)$/, '') : target;
    return held.map((target) => ({ kind, target: spelt(target) }));
  });

export const firstBeyond = (grants: Grants, ceiling: Grants): Need | undefined =>
  needsIn(grants).find((need) => !isGranted(ceiling, need));

/** What both allow. */
export function within(grants: Grants, ceiling: Grants): Grants {
  const shared = [
    ...needsIn(grants).filter((need) => isGranted(ceiling, need)),
    ...needsIn(ceiling).filter((need) => isGranted(grants, need)),
  ];
  const kinds = [...Map.groupBy(shared, ({ kind }) => kind)].map(([kind, needs]): [string, unknown] => [
    kind,
    needs[0]?.target === undefined ? true : [...new Set(needs.map(({ target }) => target))],
  ]);
  return Object.fromEntries(kinds) as Data;
}

/** Source does not tell which host, program or server a call will name, so those needs have no target. */
export function missingGrants(
  uses: { calls: readonly string[]; env: { reads: readonly string[]; writes: readonly string[] } },
  grants: Grants,
  envNames: readonly string[],
): Need[] {
  const variables = [...uses.env.reads, ...uses.env.writes].filter((name) => !envNames.includes(name));
  const needs = uses.calls.flatMap((method): Need[] => {
    const kind = ALL_METHODS.get(method)?.grant;
    if (kind === 'env') return variables.map((target) => ({ kind, target }));
    if (kind === 'fs') return [needOf(method, {}) as Need];
    return kind ? [{ kind }] : [];
  });
  const isHeld = (need: Need): boolean =>
    need.target === undefined
      ? needsIn(grants).some(({ kind }) => kind === need.kind)
      : isGranted(grants, need);
  const lacking = needs.filter((need) => !isHeld(need));
  return [...new Map(lacking.map((need) => [`${need.kind} ${need.target}`, need])).values()];
}
