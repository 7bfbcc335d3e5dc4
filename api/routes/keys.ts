// Who may call, and who has.
import { Type } from 'typebox';
import packageJson from '../../package.json' with { type: 'json' };
import { createKey, listKeys, revokeKey } from '../../server/admin/keys.ts';
import { eraseUser, listUsers } from '../../server/admin/users.ts';
import type { Host } from '../../server/host.ts';
import { ADMIN as config, type App, CLIENT, paged } from '../route.ts';
import { Closed, described, Name, Nothing, Open, pageOf, PageQuery, Slug, Time } from '../schemas.ts';

const { Optional, String: Text, Integer } = Type;
const querystring = Closed(PageQuery);

const TERMS = {
  role: Type.Unsafe<'admin' | 'client'>({ type: 'string', enum: ['admin', 'client'] }),
  user: Optional(Name),
  label: Optional(Name),
};
const KEY = { id: Text(), ...TERMS, createdAt: Time, expiresAt: Optional(Time) };

export function keyRoutes(app: App, host: Host): void {
  const Me = Open(
    { tenant: Text(), role: Text(), user: Optional(Text()), keyId: Text(), version: Text() },
    'The caller',
  );
  app.get(
    '/v1/me',
    { config: CLIENT, schema: { summary: 'Say whose key this is', response: { 200: described(Me) } } },
    async ({ caller: { tenant, ...caller } }) => ({
      tenant: tenant.name,
      ...caller,
      version: packageJson.version,
      isPolicyReadOnly: tenant.local.policy !== undefined,
      variablesSet: tenant.mods.flatMap(({ version }) => version?.compiled.module?.uses.env.writes ?? []),
    }),
  );

  app.post(
    '/v1/keys',
    {
      config,
      schema: {
        summary: 'Make a key',
        body: Closed({ ...TERMS, expiresInSeconds: Optional(Integer({ minimum: 1, maximum: 2 ** 31 })) }),
        response: { 201: described(Open({ ...KEY, key: Text() }, 'The key, which is shown only now')) },
      },
    },
    async ({ body: { expiresInSeconds: seconds, ...terms }, caller }, reply) => {
      const expiresAt =
        seconds === undefined ? undefined : new Date(Date.now() + seconds * 1000).toISOString();
      return reply.code(201).send(await createKey(host, caller, { ...terms, expiresAt }));
    },
  );

  app.get(
    '/v1/keys',
    { config, schema: { summary: 'List keys', querystring, response: { 200: pageOf(Open(KEY)) } } },
    ({ query, caller }) =>
      paged(
        query,
        (after, limit) => listKeys(host.db, caller, after, limit),
        ({ id }) => id,
      ),
  );

  app.delete(
    '/v1/keys/:id',
    {
      config,
      schema: {
        summary: 'Revoke a key, and close its streams',
        params: Closed({ id: Slug }),
        response: { 200: Nothing },
      },
    },
    async ({ params, caller }) => {
      await revokeKey(host, caller, params.id);
      return {};
    },
  );

  const User = Open({ user: Text(), lastSeenAt: Time, client: Optional(Text()) });
  app.get(
    '/v1/users',
    {
      config,
      schema: { summary: 'List who has had a session', querystring, response: { 200: pageOf(User) } },
    },
    ({ query, caller }) =>
      paged(
        query,
        (after, limit) => listUsers(host.db, caller.tenant.id, after, limit),
        ({ user }) => user,
      ),
  );

  const Erased = Open({ keys: Integer(), sessions: Integer() }, 'How many were erased');
  app.delete(
    '/v1/users/:user',
    {
      config,
      schema: { summary: 'Erase a person', params: Closed({ user: Name }), response: { 200: Erased } },
    },
    ({ params, caller }) => eraseUser(host, caller, params.user),
  );
}
