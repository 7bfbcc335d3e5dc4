// The link that a starting server prints. Its code is no key: it buys one key, once, and soon lapses.
import { hash, randomBytes } from 'node:crypto';
import { Type } from 'typebox';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { createKey } from '../../server/admin/keys.ts';
import type { Host } from '../../server/host.ts';
import type { App } from '../route.ts';

declare module 'fastify' {
  interface FastifyInstance {
    /** Returns the code for a sign-in link, which only this process accepts. */
    issueSignInCode(): string;
  }
}

const Issued = Type.Object(
  { id: Type.String(), key: Type.String(), expiresAt: Type.String() },
  { description: 'An operator key that expires' },
);

export function signInRoutes(app: App, host: Host): void {
  /** When each code lapses, by the hash of the header that brings it. */
  const codes = new Map<string, number>();
  app.decorate('issueSignInCode', () => {
    const code = randomBytes(24).toString('base64url');
    codes.set(hash('sha256', `Bearer ${code}`), Date.now() + LIMITS.signInCodeMs);
    return code;
  });

  app.post(
    '/v1/sign-in',
    {
      config: { isPublic: true },
      schema: {
        summary: "Exchange a sign-in link's code, sent in place of a key, for a key",
        response: { 201: Issued },
      },
      // Before a body is read, as with a key.
      async onRequest({ headers }) {
        const given = hash('sha256', headers.authorization ?? '');
        const lapsesAt = codes.get(given) ?? 0;
        codes.delete(given);
        if (Date.now() >= lapsesAt)
          throw new ModhostError(
            'UNAUTHORIZED',
            'This sign-in link was used already, or has expired. Paste a key, or start the server again for a new link.',
          );
      },
    },
    async (_request, reply) => {
      const expiresAt = new Date(Date.now() + LIMITS.signInKeyMs).toISOString();
      const actor = { tenant: host.tenant, keyId: 'sign-in' };
      const { id, key } = await createKey(host, actor, {
        role: 'operator',
        label: 'Sign-in link',
        expiresAt,
      });
      return reply.code(201).header('cache-control', 'no-store').send({ id, key, expiresAt });
    },
  );
}
