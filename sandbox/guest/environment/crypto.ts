import { hmac } from '@noble/hashes/hmac.js';
import { sha1 } from '@noble/hashes/legacy.js';
import { sha256, sha384, sha512 } from '@noble/hashes/sha2.js';
import { namedError } from './named-error.ts';

const DIGESTS = new Map<string, (bytes: Uint8Array) => Uint8Array>([
  ['SHA-1', sha1],
  ['SHA-256', sha256],
  ['SHA-384', sha384],
  ['SHA-512', sha512],
]);

function bytesOf(data: unknown): Uint8Array {
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw new TypeError('The data must be an ArrayBuffer or a view of one. Encode text with TextEncoder.');
}

async function digest(algorithm: string | { name: string }, data: unknown): Promise<ArrayBufferLike> {
  const name = String(typeof algorithm === 'object' ? algorithm.name : algorithm);
  const hash = DIGESTS.get(name.toUpperCase());
  if (!hash) throw namedError('NotSupportedError', `${name} is not one of ${[...DIGESTS.keys()].join(', ')}`);
  return hash(bytesOf(data)).buffer;
}

const isIntegerArray = (value: unknown): boolean =>
  ArrayBuffer.isView(value) &&
  ![DataView, Float16Array, Float32Array, Float64Array].some((kind) => value instanceof kind);

/** An isolate cannot ask the host for entropy without waiting, so it runs HMAC-SHA-256 over a counter. */
function randomSource(seed: string): (target: Uint8Array) => Uint8Array {
  const keyed = hmac.create(sha256, Uint8Array.fromHex(seed));
  const counter = new BigUint64Array(1);
  const counterBytes = bytesOf(counter);
  return (target) => {
    for (let filled = 0; filled < target.length; filled += sha256.outputLen) {
      counter[0]!++;
      const block = keyed.clone().update(counterBytes).digest();
      target.set(block.subarray(0, target.length - filled), filled);
    }
    return target;
  };
}

export function createCrypto(seed: string): object {
  const fill = randomSource(seed);
  return {
    subtle: { digest },

    getRandomValues<T>(array: T): T {
      if (!isIntegerArray(array)) {
        throw namedError('TypeMismatchError', 'getRandomValues fills typed arrays of integers only');
      }
      fill(bytesOf(array));
      return array;
    },

    randomUUID(): string {
      const bytes = fill(new Uint8Array(16));
      // Version 4, variant 1 (RFC 9562).
      bytes[6] = (bytes[6]! & 0x0f) | 0x40;
      bytes[8] = (bytes[8]! & 0x3f) | 0x80;
      return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    },
  };
}
