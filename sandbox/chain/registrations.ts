// The rules that a mod's hooks must meet, applied outside its isolate.
import { ALL_EVENTS, patternProblem, selects } from '../../policy/catalog.ts';
import { mayJumpTo } from '../../policy/tiers.ts';
import type { Registration } from '../messages.ts';
import type { ModSpec } from './world.ts';

export function registrationProblem(
  { pattern, matcher }: Registration,
  { tier, compiled }: ModSpec,
): string | undefined {
  if (compiled.module?.uses.events.includes(pattern) === false) {
    return `"${pattern}" is not among the events found in the mod's source`;
  }
  if (
    pattern.startsWith('telemetry.') &&
    tier !== 'builtin' &&
    ![matcher?.to].flat().every((to) => to === 'collector')
  ) {
    return `a hook on ${pattern} needs the matcher { to: 'collector' }`;
  }
  return patternProblem(pattern);
}

export function jumpProblem({ tier, compiled }: ModSpec): string | undefined {
  const target = compiled.module?.nextTo.find((name) => !mayJumpTo(tier, name));
  return target === undefined ? undefined : `a mod in the ${tier} tier may not call next.to(e, "${target}")`;
}

/** What a mod would hook, going by its source alone. */
export const expectedHooks = ({ compiled }: ModSpec): Registration[] =>
  (compiled.module?.uses.events ?? []).map((pattern) => ({ pattern, hasCatch: false, hasRegExp: false }));

/** A pattern in the mod's source that could refuse an event, and that it has not registered. */
export function missingGuard(spec: ModSpec, registered: readonly Registration[]): string | undefined {
  return spec.compiled.module?.uses.events.find(
    (pattern) =>
      !registered.some((hook) => hook.pattern === pattern) &&
      ALL_EVENTS.entries().some(([event, { refusal }]) => refusal && selects(pattern, event, spec.tier)),
  );
}
