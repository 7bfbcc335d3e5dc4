// How code that runs inside an isolate is bundled. The result is a script whose value is the entry's `boot`.
import { readFile } from 'node:fs/promises';
import { build, transform, type BuildOptions, type Plugin } from 'esbuild';
import { LOWER_ASYNC } from '../sandbox/bundle.ts';
import { CAPTURED_GLOBALS } from '../sandbox/guest/environment/captured-globals.ts';

// Libraries load on first use, after the mod has run. On the real global object they would find the mod's
// polyfills, and leave their own bookkeeping for it to find, so they get a private one.
const privateGlobalObject: Plugin = {
  name: 'private-global-object',
  setup(plugin) {
    plugin.onLoad({ filter: /node_modules.*\.[cm]?js$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path), { define: { globalThis: 'libraryGlobals' } });
      return { contents: code };
    });
  },
};

// A library's browser build would count on the web globals that it is here to supply.
const PLATFORM: BuildOptions = { platform: 'neutral', mainFields: ['module', 'main'] };

// Every isolate would otherwise set up each of its many modules as it starts, though few ever load one.
const urlLibraryAsOneModule: Plugin = {
  name: 'url-library-as-one-module',
  setup(plugin) {
    plugin.onLoad({ filter: /url-library\.ts$/ }, async ({ path }) => {
      const { outputFiles } = await build({
        ...PLATFORM,
        entryPoints: [path],
        plugins: [privateGlobalObject],
        bundle: true,
        format: 'iife',
        globalName: 'library',
        footer: { js: 'export const { URL, URLSearchParams } = library;' },
        write: false,
      });
      return { contents: outputFiles[0]?.text };
    });
  },
};

// A mod may rebind `JSON` or `Promise` on its global object. The prelude keeps the originals.
const captured = `{ ${CAPTURED_GLOBALS.join()} }`;

export const GUEST_OPTIONS: BuildOptions = {
  ...PLATFORM,
  format: 'iife',
  globalName: 'prelude',
  supported: LOWER_ASYNC,
  minifyWhitespace: true,
  minifySyntax: true,
  plugins: [privateGlobalObject, urlLibraryAsOneModule],
  banner: { js: `(() => { 'use strict'; const ${captured} = globalThis, libraryGlobals = ${captured};` },
  footer: { js: 'return prelude.boot })()' },
};
