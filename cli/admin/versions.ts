// Mods and their versions, as a person reads them.
import type { Mod, Version } from '../../clients/sdk/admin-types.ts';
import type { Grants } from '../../policy/grants.ts';
import type { Uses } from '../../sandbox/bundle.ts';

export const shortDigest = (digest = ''): string => digest.replace(/^\w+:/, '').slice(0, 12);

export const labelOf = ({ version, digest }: Version): string =>
  version === undefined ? shortDigest(digest) : `${version} (${shortDigest(digest)})`;

const stateNames = (names: Uses['state']['reads'] = []): string[] =>
  names.map(({ plugin, key }) => `${plugin}.${key}`);

export const usesOf = ({ uses }: Version): Record<string, string[]> => ({
  hooks: uses?.events ?? [],
  calls: uses?.calls ?? [],
  'reads env': uses?.env.reads ?? [],
  'writes env': uses?.env.writes ?? [],
  'reads state': stateNames(uses?.state.reads),
  'writes state': stateNames(uses?.state.writes),
});

export const listedUses = (version: Version): Record<string, string> =>
  Object.fromEntries(Object.entries(usesOf(version)).map(([label, names]) => [label, names.join(', ')]));

export const describeGrants = (grants: Grants): string =>
  (Object.entries(grants) as [string, boolean | string[]][])
    .flatMap(([kind, held]) => {
      if (typeof held === 'boolean') return held ? kind : [];
      return held.length > 0 ? `${kind} ${held.join(' ')}` : [];
    })
    .join(', ');

export function grantAdvice(
  { missingGrants, grantCommand }: Pick<Mod, 'missingGrants' | 'grantCommand'>,
  tenant: string | undefined,
): string[] {
  if (!grantCommand) return [];
  const isForClient = missingGrants.some(({ kind }) => kind === 'fs' || kind === 'env');
  return [
    'It makes calls that it has no grant for. To allow them:',
    `  ${grantCommand}${tenant ? ` --tenant ${tenant}` : ''}`,
    ...(isForClient ? ["--fs and --env are needed only for the client's own files and variables."] : []),
  ];
}
