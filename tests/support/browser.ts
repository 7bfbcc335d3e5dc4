// A real Chromium, driven through playwright-core.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

const onPath = (...names: string[]) =>
  names
    .flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name)))
    .find((path) => existsSync(path));

function findOrInstall() {
  const found = process.env.CHROMIUM || onPath('chromium', 'chromium-browser', 'google-chrome');
  if (found) return found;
  if (process.getuid?.() !== 0 || !onPath('apt-get'))
    throw new Error("The console's tests need Chromium: install it, or set CHROMIUM to its path.");
  for (const words of [['update'], ['install', '-y', '--no-install-recommends', 'chromium']])
    execFileSync('apt-get', ['-qq', '-o', 'DPkg::Lock::Timeout=300', ...words], { stdio: ['ignore', 2, 2] });
  return onPath('chromium');
}

export async function startBrowser(t) {
  const browser = await chromium.launch({ executablePath: findOrInstall(), args: QUIET });
  t.teardown(() => browser.close());
  return browser;
}
