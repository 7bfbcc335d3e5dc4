// A real Chromium, driven through playwright-core.
import { chromium } from 'playwright-core';
import { findChromium } from '../../scripts/programs.ts';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

export async function startBrowser(t) {
  const executablePath = findChromium();
  if (!executablePath) throw new Error('These tests need Chromium: install it, or set CHROMIUM to its path.');
  const browser = await chromium.launch({ executablePath, args: QUIET });
  t.teardown(() => browser.close());
  return browser;
}
