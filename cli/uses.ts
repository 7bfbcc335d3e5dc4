import type { StateName, Uses } from '../policy/mod-facts.ts';

const stateNames = (names: StateName[] = []): string[] => names.map(({ plugin, key }) => `${plugin}.${key}`);

/** What a mod's source uses, under the labels that `validate` and `push` print. */
export const labelledUses = (uses: Uses | undefined): Record<string, string[]> => ({
  hooks: uses?.events ?? [],
  calls: uses?.calls ?? [],
  'reads env': uses?.env.reads ?? [],
  'writes env': uses?.env.writes ?? [],
  'reads state': stateNames(uses?.state.reads),
  'writes state': stateNames(uses?.state.writes),
});
