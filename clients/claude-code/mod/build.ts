// What the running build of Claude Code can do. One written folder serves them all, so this is asked at run time.
import type { Call } from './engine.ts';

/** The first build that has `$.http.stream` and also lets `session.start` add hooks. */
export const FULL_BUILD = '2.1.335';

let isOld: Promise<boolean> | undefined;

const isBefore = (version: string, other: string): boolean =>
  version.localeCompare(other, 'en', { numeric: true }) < 0;

export const isOldBuild = (call: Call): Promise<boolean> =>
  (isOld ??= call<Promise<{ version: string }>>('session.version').then(({ version }) =>
    isBefore(version, FULL_BUILD),
  ));
