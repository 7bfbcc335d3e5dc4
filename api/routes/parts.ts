// Bodies in parts, for a client whose own transport has a cap. Claude Code's mods have 4 MiB each way.
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Type } from 'typebox';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { Host } from '../../server/host.ts';
import { newId } from '../../server/ids.ts';
import { type Owner, Parts } from '../../server/sessions/parts.ts';
import { parseJsonBody } from '../json-body.ts';
import { type App, CLIENT, sessionOf } from '../route.ts';
import { Closed, Name } from '../schemas.ts';

const PATH = '/v1/sessions/:id/parts/:body/:index';
const PartParams = Closed({ id: Name, body: Name, index: Type.Integer({ minimum: 0 }) });
const Part = Closed({ text: Type.String({ description: `At most ${LIMITS.partChars} UTF-16 code units` }) });

/** Parts lie beneath their session, so that in a cluster they reach the node that has it. */
const sessionPathOf = ({ url }: FastifyRequest, reply: FastifyReply): string | undefined =>
  /^\/v1\/sessions\/[\w-]+/.exec(String(reply.getHeader('location') ?? url))?.[0];

const ownerOf = ({ caller }: FastifyRequest): Owner => ({ tenant: caller.tenant.id, key: caller.keyId });

export function partRoutes(app: App, host: Host): void {
  const parts = new Parts();

  app.put(
    PATH,
    {
      config: CLIENT,
      schema: {
        summary: "Send a part of a request's body",
        description:
          'A later request with the header `Modhost-Parts: BODY` has the joined texts as its JSON body.',
        params: PartParams,
        body: Part,
        response: { 200: Type.Object({}, { description: 'Taken' }) },
      },
    },
    async (request) => {
      const { params, body } = request;
      await sessionOf(host, request, true);
      if (body.text.length > LIMITS.partChars)
        throw new ModhostError('TOO_LARGE', `A part may have ${LIMITS.partChars} characters.`);
      parts.put(ownerOf(request), params.body, params.index, body.text);
      return {};
    },
  );

  app.get(
    PATH,
    {
      config: CLIENT,
      exposeHeadRoute: false,
      schema: {
        summary: 'Read a part of a reply',
        description:
          'With `Modhost-Accept-Parts: true`, a long reply comes as `{ "parts": { "path", "count" } }`.',
        params: PartParams,
        response: { 200: Part },
      },
    },
    async (request) => {
      await sessionOf(host, request, true);
      return { text: parts.read(ownerOf(request), request.params.body, request.params.index) };
    },
  );

  app.addHook<{ Params: { id: string } }>('preValidation', async (request) => {
    const id = request.headers['modhost-parts'];
    if (typeof id !== 'string' || request.method === 'GET') return;
    if (!request.routeOptions.url?.startsWith('/v1/sessions/:id/')) return;
    await sessionOf(host, request, true);
    request.bytes = Buffer.from(parts.take(ownerOf(request), id));
    request.reservation?.grow(request.bytes.length);
    // A file at the cap can take six times its size as JSON, which is more than one request may hold.
    request.body =
      parseJsonBody(request.bytes, request.reservation, LIMITS.partsPerBody * LIMITS.partChars) ?? {};
  });

  app.addHook('onSend', (request, reply, payload, done) => {
    const isLong = typeof payload === 'string' && payload.length > LIMITS.partChars && reply.statusCode < 300;
    const session =
      isLong && request.headers['modhost-accept-parts'] === 'true' && sessionPathOf(request, reply);
    if (!session || request.routeOptions.url === PATH) return done(null, payload);
    const id = newId('p');
    const count = parts.hold(ownerOf(request), id, payload as string);
    done(null, JSON.stringify({ parts: { path: `${session}/parts/${id}`, count } }));
  });
}
