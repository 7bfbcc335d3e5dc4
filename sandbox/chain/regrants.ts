import { isSame } from '../../policy/shapes.ts';
import type { ChainMod } from './dispatch.ts';
import type { ModSpec } from './world.ts';

/** What a mod's refusals depend on. */
export const accessOf = ({ grants, withheld, retries }: ModSpec): unknown[] => [grants, withheld, retries];

/**
 * The mods that must start again, with fresh variables, because what they were refused may now be theirs. New grants
 * take effect in place for all others. A lasting refusal may be of another mod's need, such as a lender's.
 */
export function regranted<T extends ChainMod>(running: readonly T[], wanted: readonly ModSpec[]): T[] {
  const hasChanged = ({ spec }: T): boolean =>
    wanted.some((other) => other.name === spec.name && !isSame(accessOf(other), accessOf(spec)));
  return running.filter((mod) => {
    const { wasStartRefused = false, refusals } = mod.guest ?? {};
    if (refusals?.isLasting) return running.some(hasChanged);
    return (wasStartRefused || refusals?.dependsOnGrants) && hasChanged(mod);
  });
}
