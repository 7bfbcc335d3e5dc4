import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const onPath = (...names: string[]): string | undefined =>
  names
    .flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name)))
    .find((path) => existsSync(path));

export const findChromium = (): string | undefined =>
  process.env.CHROMIUM || onPath('chromium', 'chromium-browser', 'google-chrome');

/** Where this cannot be done, the tests that need a browser fail and say so, and the rest still run. */
export function installChromium(): void {
  if (findChromium() || process.getuid?.() !== 0 || !onPath('apt-get')) return;
  console.error("Installing Debian's Chromium for the console's tests");
  for (const words of [['update'], ['install', '-y', '--no-install-recommends', 'chromium']])
    spawnSync('apt-get', ['-qq', ...words], { stdio: ['ignore', 'ignore', 'inherit'] });
}
