// How code that runs inside an isolate is bundled. The result is a script whose value is the entry's `boot`.
import { readFile } from 'node:fs/promises';
import { transform, type BuildOptions, type Plugin } from 'esbuild';
import { LOWER_ASYNC } from '../sandbox/bundle.ts';
import { CAPTURED_GLOBALS } from '../sandbox/guest/environment/captured-globals.ts';

// Libraries load on first use, after the mod has run. On the real global object they would find the mod's
// polyfills, and leave their own bookkeeping for it to find, so they get a private one.
const privateGlobalObject: Plugin = {
  name: 'private-global-object',
  setup(build) {
    build.onLoad({ filter: /node_modules.*\.[cm]?js$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path), { define: { globalThis: 'libraryGlobals' } });
      return { contents: code };
    });
  },
};

// A mod may rebind `JSON` or `Promise` on its global object. The prelude keeps the originals.
const captured = `{ ${CAPTURED_GLOBALS.join()} }`;

export const GUEST_OPTIONS: BuildOptions = {
  // A library's browser build would count on the web globals that it is here to supply.
  platform: 'neutral',
  mainFields: ['module', 'main'],
  format: 'iife',
  globalName: 'prelude',
  supported: LOWER_ASYNC,
  minifyWhitespace: true,
  minifySyntax: true,
  plugins: [privateGlobalObject],
  banner: { js: `(() => { 'use strict'; const ${captured} = globalThis, libraryGlobals = ${captured};` },
  footer: { js: 'return prelude.boot })()' },
};
