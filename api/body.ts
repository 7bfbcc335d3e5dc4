// Trust boundary: client -> memory. A body counts against its tenant as it arrives, however it is framed.
import type { FastifyRequest } from 'fastify';
import { ModhostError } from '../policy/errors.ts';
import { LIMITS } from '../policy/limits.ts';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set while its body is arriving. Stops keeping it. */
    refuseBody: ((problem: Error) => void) | undefined;
  }
}

/** With a `problem`, `bytes` is only the start of the body. */
export interface Received {
  bytes: Buffer;
  problem?: Error;
}

const EMPTY = Buffer.alloc(0);

export const tooLarge = (limit: number): ModhostError =>
  new ModhostError('TOO_LARGE', `The body is over the limit of ${limit} bytes (${limit / 2 ** 20} MiB).`);

const cutShort = (): ModhostError => new ModhostError('BAD_REQUEST', 'The body was cut short.');

/**
 * Keeps a body of up to `room` bytes. One that is refused is still read, up to `patience` bytes, because a client
 * that is cut off while it sends does not read the reply.
 */
export function readBody(
  request: FastifyRequest,
  { room, patience }: { room: number; patience: number },
  done: (received: Received) => void,
): void {
  const { raw, reservation } = request;
  if (raw.destroyed) return done({ bytes: EMPTY, problem: cutShort() });
  // One buffer, since a list of chunks of one byte would take a hundred times their size.
  let store: Buffer = EMPTY;
  let kept = 0;
  let size = 0;
  let problem: Error | undefined;

  function keep(chunk: Buffer, most: number): void {
    const length = Math.min(kept + chunk.length, most);
    if (kept === 0 && length === chunk.length) store = chunk;
    else {
      if (length > store.length) {
        const larger = Buffer.allocUnsafe(Math.min(2 * length, most));
        store.copy(larger, 0, 0, kept);
        store = larger;
      }
      chunk.copy(store, kept, 0, length - kept);
    }
    kept = length;
  }

  function refuse(why: Error): void {
    if (problem) return;
    problem = why;
    kept = Math.min(kept, LIMITS.hookHeadBytes);
    store = Buffer.from(store.subarray(0, kept));
    reservation?.clear();
  }

  function take(chunk: Buffer): void {
    size += chunk.length;
    try {
      if (!problem && size > room) throw tooLarge(room);
      if (!problem) reservation?.grow(chunk.length);
    } catch (error) {
      refuse(error as Error);
    }
    keep(chunk, problem ? LIMITS.hookHeadBytes : room);
    if (size > patience) end();
  }

  function end(error?: Error): void {
    raw.off('data', take).off('end', end).off('error', end);
    request.refuseBody = undefined;
    if (error) refuse(cutShort());
    done({ bytes: kept === store.length ? store : store.subarray(0, kept), problem });
  }

  request.refuseBody = refuse;
  raw.on('data', take).on('end', end).on('error', end);
}
