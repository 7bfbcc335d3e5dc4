// Mods and their versions, as a person reads them.
import type { Mod, Version } from '../../clients/sdk/admin-types.ts';
import type { Grants } from '../../policy/grants.ts';
import { labelledUses } from '../uses.ts';

export const shortDigest = (digest = ''): string => digest.replace(/^\w+:/, '').slice(0, 12);

export const labelOf = ({ version, digest }: Version): string =>
  version === undefined ? shortDigest(digest) : `${version} (${shortDigest(digest)})`;

export const listedUses = ({ uses }: Version): Record<string, string> =>
  Object.fromEntries(Object.entries(labelledUses(uses)).map(([label, names]) => [label, names.join(', ')]));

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
