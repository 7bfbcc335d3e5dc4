// A worker: the process in which one tenant's isolates run. It has no keys, files or network.
import { ModhostError } from '../../policy/errors.ts';
import { HostedSession } from './hosted-session.ts';
import { type Exchange, Peer } from './peer.ts';
import type { OpenParams, ServerCalls } from './protocol.ts';

const HEARTBEAT_MS = 250;

const sessions = new Map<string, HostedSession>();

function serve(method: keyof ServerCalls, params: { session: string }, exchange: Exchange): unknown {
  if (method === 'open')
    return void sessions.set(
      params.session,
      new HostedSession(params.session, params as unknown as OpenParams, peer),
    );
  const session = sessions.get(params.session);
  if (!session) throw new ModhostError('GONE', 'The session is not in this worker.');
  if (method === 'close') sessions.delete(params.session);
  return session[method](params as never, exchange);
}

const peer: Peer = new Peer(process.stdin, process.stdout, {
  onCall: (method, params, exchange) =>
    serve(method as keyof ServerCalls, params as { session: string }, exchange),
  onNotice() {},
  // `process.exit` waits for isolates that may never stop.
  onBroken: () => process.kill(process.pid, 'SIGKILL'),
});

const beat = (): void => peer.notify('heartbeat', { rss: process.memoryUsage.rss() });
beat();
setInterval(beat, HEARTBEAT_MS);
