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

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

/** With `mayHaveEnded`, a session that ended a moment ago is found too. */
export function sessionOf(host: Host, { params }: { params: { id: string } }, mayHaveEnded = false): Session {
  const session = host.sessions.find(params.id);
  if (!session || (session.isEnded && !mayHaveEnded))
    throw new ModhostError('NOT_FOUND', 'There is no such session.');
  return session;
}
