import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyRequest } from 'fastify';
import { ModhostError } from '../policy/errors.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    isPublic?: boolean;
  }
}

const digestOf = (key: string): Buffer => hash('sha256', key, 'buffer');

/** Runs before a body is read, so that a stranger costs the server nothing. */
export function requireKey(operatorKey: string): (request: FastifyRequest) => Promise<void> {
  const expected = digestOf(operatorKey);
  return async ({ headers, routeOptions }) => {
    if (routeOptions.config.isPublic) return;
    const key = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
    if (key === undefined)
      throw new ModhostError('UNAUTHORIZED', 'Send a key, as "Authorization: Bearer KEY".');
    if (!timingSafeEqual(digestOf(key), expected))
      throw new ModhostError('UNAUTHORIZED', 'The key is not valid.');
  };
}
