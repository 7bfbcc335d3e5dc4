import { nounOf } from './patterns.ts';

const OWN_NOUNS = new Set(['store', 'state', 'clock', 'telemetry', 'settings', 'env']);
const READS =
  /^(fs\.(read|list|exists|stat|ancestors)|\w+\.list|prompt\.read|ui\.(panes|selection)|session\.(id|cwd|root|version|surfaces|authorize|messages|model|turns|repo|usage))$/;

/** A shadow mod may read, and keep data of its own. Nothing else that it calls for happens. */
export const isHarmless = (method: string): boolean => OWN_NOUNS.has(nounOf(method)) || READS.test(method);
