import type { Region } from '../../../policy/region.ts';

/** Isolates start before their session is known, so the built-ins look this up at each call. */
export const region: Region = {};

export function setRegion({ timeZone, locale }: Region = {}): void {
  Object.assign(region, { timeZone, locale });
}
