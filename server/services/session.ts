import { ModhostError } from '../../policy/errors.ts';
import { asData, type Data } from '../../policy/shapes.ts';
import type { Services, SessionCall } from './session-services.ts';

/** The Claude Code release whose mods contract modhost follows. */
export const CONTRACT_VERSION = '2.1.304';

async function send({ to, text }: Data, call: SessionCall): Promise<unknown> {
  const { session, services, mod, depth } = call;
  call.requireGrant();
  const target = services.facilities.findSession(String(to));
  if (target?.tenant !== session.tenant || target.terms.user !== session.terms.user) {
    return call.isServedByClient
      ? call.toClient()
      : { isDelivered: false, reason: 'This user has no session with that id.' };
  }
  const origin = { kind: 'peer', plugin: mod.name };
  const ending = await target.raise('session.receive', { input: { origin, text } }, { depth }).ended;
  if (ending.status !== 'done')
    throw new ModhostError('CALL_FAILED', 'The other session did not take the message.');
  const received = asData(ending.result);
  if (received.consumed === undefined)
    target.feed.add('message', { from: session.terms.id, origin, text: received.text });
  return { isDelivered: true };
}

export const SESSION: Services = {
  'session.id': (_, { session }) => session.terms.id,
  'session.cwd': (_, { session }) => session.terms.cwd,
  'session.root': (_, { session }) => session.terms.cwd,
  'session.surfaces': (_, { session }) => session.surfaces,
  'session.version': () => ({ version: CONTRACT_VERSION }),
  // No credential of the client's is lent.
  'session.authorize': () => null,
  'session.send': send,
};
