import { freezeClasses, freezeDeep } from './freeze.ts';

export const { URL, URLSearchParams } = require('./url-library.ts') as typeof import('./url-library.ts');

freezeClasses(URL, URLSearchParams);
freezeDeep(Object.getPrototypeOf(new URLSearchParams().keys()));
