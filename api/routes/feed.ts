import type { FastifyReply } from 'fastify';
import { Type } from 'typebox';
import { LIMITS } from '../../policy/limits.ts';
import type { Host } from '../../server/host.ts';
import { newId } from '../../server/ids.ts';
import { readFeed } from '../../server/sessions/feed-reader.ts';
import type { Session } from '../../server/sessions/session.ts';
import { openEventStream } from '../event-stream.ts';
import { type App, CLIENT, sessionOf } from '../route.ts';
import { Closed, FeedPage, Name, SessionParams, Surface } from '../schemas.ts';

const Seq = Type.Optional(Type.Integer({ minimum: 0 }));

const FeedQuery = Closed({
  after: Seq,
  wait: Type.Optional(
    Type.Number({
      minimum: 0,
      description: `Seconds to wait for news; no more than ${LIMITS.pollMs / 1000} are used`,
    }),
  ),
  client: Type.Optional(Name),
  surface: Type.Optional(Surface),
  types: Type.Optional(
    Type.String({
      maxLength: 256,
      description: 'For a poll: only items of these types, with commas between',
    }),
  ),
  watch: Type.Optional(Type.Boolean({ description: 'Read only: take no requests' })),
});

const isOver = ({ feed }: Session, cursor: number): boolean => feed.hasEnded && cursor >= feed.cursor;

async function stream(
  session: Session,
  after: number,
  client: string | undefined,
  reply: FastifyReply,
  gone: AbortSignal,
): Promise<void> {
  const send = openEventStream(reply, gone);
  let cursor = after;
  // A client that reconnects may have missed requests that it was offered before.
  for (const request of (await readFeed(session, cursor, client, AbortSignal.abort())).requests)
    await send({ event: 'request', data: request });
  while (!gone.aborted && !isOver(session, cursor)) {
    const page = await readFeed(session, cursor, client, gone);
    for (const item of page.items) await send({ id: item.seq, data: item });
    for (const request of page.fresh) await send({ event: 'request', data: request });
    cursor = page.cursor;
  }
  reply.raw.end();
}

export function feedRoutes(app: App, host: Host): void {
  app.get(
    '/v1/sessions/:id/feed',
    {
      config: CLIENT,
      exposeHeadRoute: false,
      schema: {
        summary: "Follow a session's feed",
        params: SessionParams,
        querystring: FeedQuery,
        headers: Type.Object({ 'last-event-id': Seq }),
        response: { 200: FeedPage },
      },
    },
    async (request, reply) => {
      const session = await sessionOf(host, request, true);
      const { query, headers } = request;
      const isStream = headers.accept?.includes('text/event-stream') === true;
      const after = Math.min(headers['last-event-id'] ?? query.after ?? 0, session.feed.cursor);
      const clientId = query.client ?? (isStream ? newId('c') : 'default');
      const taker = query.watch ? undefined : clientId;
      const leave =
        query.watch && query.surface === undefined
          ? undefined
          : session.presence.enter({ clientId, surface: query.surface }, !isStream);
      const until = new AbortController();
      const stop = (): void => until.abort();
      const timer = isStream
        ? undefined
        : setTimeout(stop, Math.min((query.wait ?? 0) * 1000, LIMITS.pollMs));
      reply.raw.on('close', stop);
      if (reply.raw.closed) stop();
      session.feed.on('left', stop);
      session.readers++;
      if (!query.watch) session.wakeForClient();
      try {
        if (isStream) return await stream(session, after, taker, reply, until.signal);
        const { items, cursor, requests } = await readFeed(
          session,
          after,
          taker,
          until.signal,
          query.types?.split(','),
        );
        return { items, cursor, requests, isEnded: isOver(session, cursor) };
      } finally {
        clearTimeout(timer);
        session.feed.off('left', stop);
        session.readers--;
        leave?.();
      }
    },
  );
}
