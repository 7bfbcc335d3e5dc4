import swagger from '@fastify/swagger';
import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import Fastify, { type FastifyBaseLogger, LogController } from 'fastify';
import packageJson from '../package.json' with { type: 'json' };
import { ModhostError } from '../policy/errors.ts';
import { LIMITS } from '../policy/limits.ts';
import type { Host } from '../server/host.ts';
import { requireKey } from './auth.ts';
import { describeInvalid, handleError } from './errors.ts';
import { parseJsonBody } from './json-body.ts';
import type { App } from './route.ts';
import { dispatchRoutes } from './routes/dispatches.ts';
import { feedRoutes } from './routes/feed.ts';
import { healthRoutes } from './routes/health.ts';
import { sessionRoutes } from './routes/sessions.ts';
import { ErrorReply } from './schemas.ts';
import { compileValidator } from './validation.ts';

export interface AppOptions {
  host: Host;
  operatorKey: string;
  log: FastifyBaseLogger;
}

export async function buildApp({ host, operatorKey, log }: AppOptions): Promise<App> {
  const app: App = Fastify({
    loggerInstance: log,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: LIMITS.requestBytes,
    requestTimeout: LIMITS.requestMs,
    // An open feed would otherwise hold up a shutdown for ever.
    forceCloseConnections: true,
    schemaErrorFormatter: describeInvalid,
    frameworkErrors: (error, request, reply) => void handleError(error, request, reply),
  }).withTypeProvider<TypeBoxTypeProvider>();

  app.setValidatorCompiler(compileValidator);
  // Reply schemas only describe. A serializer built from them would drop what a mod's result holds.
  app.setSerializerCompiler(() => (data) => JSON.stringify(data));
  app.setErrorHandler(handleError);
  app.setNotFoundHandler(({ method, url }) => {
    throw new ModhostError(
      'NOT_FOUND',
      `There is no route ${method} ${url.split('?', 1)[0]}. See /openapi.json.`,
    );
  });

  // Any content type is read as JSON, so that a bare `curl -d` works. No cookie is a credential, so a
  // form on another site gains nothing by it.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) =>
    parseJsonBody(body),
  );

  app.addHook('onRequest', requireKey(operatorKey));
  app.addHook('preValidation', async (request) => {
    if (request.body === undefined) request.body = {};
  });
  app.addHook(
    'onResponse',
    async ({ method, routeOptions, log: requestLog }, { statusCode, elapsedTime }) => {
      requestLog[statusCode < 400 ? 'debug' : 'info'](
        { method, route: routeOptions.url, statusCode, ms: Math.round(elapsedTime) },
        'Answered',
      );
    },
  );
  app.addHook('onRoute', ({ schema }) => void Object.assign(schema?.response ?? {}, { default: ErrorReply }));

  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'modhost', version: packageJson.version, description: packageJson.description },
      components: { securitySchemes: { key: { type: 'http', scheme: 'bearer' } } },
      security: [{ key: [] }],
    },
  });
  for (const routes of [healthRoutes, sessionRoutes, dispatchRoutes, feedRoutes]) routes(app, host);
  return app;
}
