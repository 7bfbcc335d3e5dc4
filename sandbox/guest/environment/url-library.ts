// The build makes one module of this and all that it requires. core-js-pure is CommonJS and ships no types.
export const URL = require('core-js-pure/actual/url') as typeof globalThis.URL;
export const URLSearchParams =
  require('core-js-pure/actual/url-search-params') as typeof globalThis.URLSearchParams;
