import { Type } from 'typebox';
import {
  createTenant,
  deleteTenant,
  listTenants,
  patchTenant,
  readTenant,
} from '../../server/admin/tenants.ts';
import type { Host } from '../../server/host.ts';
import { type App, OPERATOR as config, paged } from '../route.ts';
import { Closed, Data, described, Nothing, Open, pageOf, PageQuery, Slug, Time } from '../schemas.ts';

const params = Closed({ name: Slug });
const TERMS = {
  quotas: Type.Optional(Data),
  maxGrants: Type.Optional(Type.Unsafe<Record<string, unknown> | null>({ type: ['object', 'null'] })),
};
const Tenant = Open(
  { name: Slug, createdAt: Time, quotas: Data, maxGrants: Type.Optional(Data) },
  'A tenant',
);

export function tenantRoutes(app: App, host: Host): void {
  const Made = Open({ name: Slug, key: Type.String() }, 'The tenant, and its first admin key');
  app.post(
    '/v1/tenants',
    {
      config,
      schema: { summary: 'Make a tenant', body: Closed({ name: Slug, ...TERMS }), response: { 201: Made } },
    },
    async ({ body: { name, ...terms }, caller }, reply) =>
      reply.code(201).send({ name, key: await createTenant(host, caller.keyId, name, terms) }),
  );

  app.get(
    '/v1/tenants',
    {
      config,
      schema: { summary: 'List tenants', querystring: Closed(PageQuery), response: { 200: pageOf(Tenant) } },
    },
    ({ query }) =>
      paged(
        query,
        (after, limit) => listTenants(host.db, after, limit),
        ({ name }) => name,
      ),
  );

  app.get(
    '/v1/tenants/:name',
    { config, schema: { summary: 'Read a tenant', params, response: { 200: described(Tenant) } } },
    (request) => readTenant(host.db, request.params.name),
  );

  app.patch(
    '/v1/tenants/:name',
    {
      config,
      schema: {
        summary: "Change a tenant's quotas or maxGrants",
        params,
        body: Closed(TERMS),
        response: { 200: described(Tenant) },
      },
    },
    async ({ params: { name }, body, caller: { keyId } }) => {
      await patchTenant(host, { tenant: await host.tenants.named(name), keyId }, body);
      return readTenant(host.db, name);
    },
  );

  app.delete(
    '/v1/tenants/:name',
    {
      config,
      schema: { summary: 'Delete a tenant and all that it has', params, response: { 200: Nothing } },
    },
    async ({ params: { name }, caller: { keyId } }) => {
      await deleteTenant(host, { tenant: await host.tenants.named(name), keyId });
      return {};
    },
  );
}
