import { Type } from 'typebox';
import { ALL_METHODS } from '../../policy/catalog.ts';
import { ModhostError } from '../../policy/errors.ts';
import { isServed } from '../../policy/grants.ts';
import { absolutePath, pathWithin } from '../../policy/paths.ts';
import type { Data } from '../../policy/shapes.ts';
import type { Host } from '../../server/host.ts';
import type { Session, SessionTerms } from '../../server/sessions/session.ts';
import { MODS_ROOT } from '../../server/tenants/mod-version.ts';
import { type App, sessionOf } from '../route.ts';
import { Closed, Name, NewSession, pageOf, PageQuery, SessionParams, SessionView, Step } from '../schemas.ts';

function termsOf({
  cwd = '/workspace',
  surface = null,
  isInteractive = false,
  user = 'operator',
  serves = [],
}: NewSession): Omit<SessionTerms, 'id'> {
  const folder = absolutePath('/', cwd);
  if (!cwd.startsWith('/') || cwd.includes('\0') || pathWithin(MODS_ROOT, folder) !== undefined) {
    throw new ModhostError('BAD_INPUT', `body.cwd must be an absolute POSIX path outside ${MODS_ROOT}`);
  }
  const stray = serves.find((name) => !ALL_METHODS.keys().some((method) => isServed([name], method)));
  if (stray !== undefined)
    throw new ModhostError('BAD_INPUT', `body.serves names "${stray}", which is no namespace or method of $`);
  return { cwd: folder, surface, isInteractive, user, serves };
}

function describe(session: Session): Data {
  const { terms, createdAt, additions } = session;
  return {
    ...terms,
    createdAt,
    ...session.describeMods(),
    panes: additions.list('panes'),
    statuses: additions.list('statuses'),
  };
}

export function sessionRoutes(app: App, host: Host): void {
  app.post(
    '/v1/sessions',
    { schema: { summary: 'Open a session', body: NewSession, response: { 201: SessionView } } },
    async ({ body }, reply) => {
      const session = await host.sessions.open(host.tenant, termsOf(body));
      const start = await session.start?.step();
      return reply.code(201).send({ ...describe(session), start } as never);
    },
  );

  app.get(
    '/v1/sessions',
    {
      schema: {
        summary: 'List sessions',
        querystring: Closed(PageQuery),
        response: { 200: pageOf(SessionView) },
      },
    },
    async ({ query: { limit = 100, cursor = '' } }) => {
      const placeOf = ({ createdAt, terms }: Session): string => `${createdAt}_${terms.id}`;
      const rest = host.sessions
        .list()
        .filter((session) => placeOf(session) > cursor)
        .toSorted((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
      const last = rest.length > limit ? rest[limit - 1] : undefined;
      return { items: rest.slice(0, limit).map(describe), cursor: last && placeOf(last) };
    },
  );

  app.get(
    '/v1/sessions/:id',
    { schema: { summary: 'Read a session', params: SessionParams, response: { 200: SessionView } } },
    async (request) => describe(sessionOf(host, request)) as never,
  );

  app.post(
    '/v1/sessions/:id/reload',
    { schema: { summary: "Reload a session's mods", params: SessionParams, response: { 200: SessionView } } },
    async (request) => {
      const session = sessionOf(host, request);
      await host.localFiles.read();
      await session.runner.reload(true);
      return describe(session) as never;
    },
  );

  app.delete(
    '/v1/sessions/:id',
    {
      schema: {
        summary: 'Run session.end, and end the session',
        params: SessionParams,
        querystring: Closed({ reason: Type.Optional(Name) }),
        response: { 200: Step },
      },
    },
    (request) => host.sessions.end(sessionOf(host, request), request.query.reason ?? 'other').step(),
  );
}
