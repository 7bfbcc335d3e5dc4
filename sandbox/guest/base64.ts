// Mods are promised Uint8Array's base64 and hex methods, which Node 24 lacks. Its `--js-base-64` flag will not
// do: there `toBase64` ignores a view's offset, and `toHex` garbles bytes over 127.
// This is a script of its own, so that isolates on a later Node do not hold it.
export function boot(): void {
  require('core-js/modules/es.uint8-array.from-base64.js');
  require('core-js/modules/es.uint8-array.from-hex.js');
  require('core-js/modules/es.uint8-array.set-from-base64.js');
  require('core-js/modules/es.uint8-array.set-from-hex.js');
  require('core-js/modules/es.uint8-array.to-base64.js');
  require('core-js/modules/es.uint8-array.to-hex.js');
}
