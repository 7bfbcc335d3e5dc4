import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import { ModhostError } from '../policy/errors.ts';
import type { Host } from '../server/host.ts';
import type { Session } from '../server/sessions/session.ts';
import type { MayUse } from '../server/sessions/sessions.ts';
import type { Caller } from './auth.ts';

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

/** Another tenant's session is not found, and nor, for a client, is another user's. With `mayHaveEnded`, one that ended a moment ago is. */
export async function sessionOf(
  host: Host,
  { params, caller }: { params: { id: string }; caller: Caller },
  mayHaveEnded = false,
): Promise<Session> {
  const mayUse: MayUse = (tenant, user) =>
    tenant === caller.tenant.id && (caller.role !== 'client' || user === caller.user);
  const session = await host.sessions.find(params.id, mayUse);
  if (!session || (session.isEnded && !mayHaveEnded))
    throw new ModhostError('NOT_FOUND', 'There is no such session.');
  return session;
}

export const CLIENT = { role: 'client' } as const;
export const ADMIN = { role: 'admin' } as const;
export const OPERATOR = { role: 'operator' } as const;

/** `read` gives up to `limit` items that follow `after`. One more is asked for, to tell whether there is another page. */
export async function paged<Item>(
  { limit = 100, cursor = '' }: { limit?: number; cursor?: string },
  read: (after: string, limit: number) => Promise<Item[]>,
  cursorOf: (item: Item) => string,
): Promise<{ items: Item[]; cursor?: string }> {
  const items = await read(cursor, limit + 1);
  return {
    items: items.slice(0, limit),
    cursor: items.length > limit ? cursorOf(items[limit - 1] as Item) : undefined,
  };
}
