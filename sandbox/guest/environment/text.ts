import * as encoding from '@exodus/bytes/encoding-lite.js';
import { freezeClasses, freezeDeep } from './freeze.ts';
import { namedError } from './named-error.ts';

export const { TextEncoder } = encoding;

export class TextDecoder extends encoding.TextDecoder {
  constructor(label = 'utf-8', options?: { fatal?: boolean; ignoreBOM?: boolean }) {
    if (encoding.normalizeEncoding(label) !== 'utf-8') {
      throw new RangeError(`TextDecoder reads UTF-8 only, not "${label}"`);
    }
    super(label, options);
  }
}

export function btoa(data: unknown): string {
  const text = String(data);
  if (/[\u0100-\uffff]/.test(text)) {
    throw namedError('InvalidCharacterError', 'btoa takes Latin-1 only. Encode other text with TextEncoder.');
  }
  return encoding.isomorphicEncode(text).toBase64();
}

export function atob(data: unknown): string {
  try {
    return encoding.isomorphicDecode(Uint8Array.fromBase64(String(data)));
  } catch (error) {
    throw error instanceof SyntaxError
      ? namedError('InvalidCharacterError', 'atob takes base64 only')
      : error;
  }
}

freezeClasses(TextEncoder, TextDecoder, encoding.TextDecoder);
freezeDeep(atob, btoa);
