// The policy, and the secrets that it names.
import { Type } from 'typebox';
import { LIMITS } from '../../policy/limits.ts';
import { repeatedKeyProblem } from '../../policy/repeated-keys.ts';
import { putPolicy } from '../../server/admin/policy.ts';
import { deleteSecret, listSecrets, putSecret } from '../../server/admin/secrets.ts';
import type { Host } from '../../server/host.ts';
import { ADMIN as config, type App } from '../route.ts';
import { Closed, Data, described, Nothing, Open, pageOf, Slug, Time } from '../schemas.ts';
import { ModhostError } from '../../policy/errors.ts';

const { String: Text, Array: List } = Type;

const tagOf = (revision: number): string => `"${revision}"`;

/** A proxy that compresses a reply marks its tag as weak. */
const isAmong = (tags: string, revision: number): boolean =>
  tags
    .split(',')
    .some((tag) => ['*', tagOf(revision), String(revision)].includes(tag.trim().replace(/^W\//, '')));

export function policyRoutes(app: App, host: Host): void {
  app.get(
    '/v1/policy',
    {
      config,
      schema: {
        summary: 'Read the policy, less its secrets',
        response: { 200: described(Open({}, 'The policy')) },
      },
    },
    async ({ caller: { tenant } }, reply) =>
      reply.header('etag', tagOf(tenant.policyRevision)).send(tenant.written.document),
  );

  const Report = Open(
    { revision: Type.Integer(), ignored: List(Text()), warnings: List(Text()) },
    'It is in force',
  );
  app.put(
    '/v1/policy',
    {
      config,
      bodyLimit: LIMITS.policyBytes,
      schema: {
        summary: 'Replace the policy',
        headers: Type.Object({ 'if-match': Type.Optional(Text()) }),
        body: Data,
        response: { 200: Report },
      },
    },
    async ({ caller, body, bytes, headers }, reply) => {
      // A file that failed to be read must not take every guard away.
      if (!bytes?.length) throw new ModhostError('BAD_REQUEST', 'The body is empty. An empty policy is {}.');
      const repeat = repeatedKeyProblem(bytes.toString());
      if (repeat) throw new ModhostError('BAD_CONFIG', `policy ${repeat}.`);
      const report = await putPolicy(host, caller, body, (revision) =>
        isAmong(headers['if-match'] ?? '*', revision),
      );
      return reply.header('etag', tagOf(report.revision)).send(report);
    },
  );

  const params = Closed({ name: Slug });
  app.put(
    '/v1/secrets/:name',
    {
      config,
      schema: {
        summary: 'Set a secret',
        params,
        body: Closed({ value: Text({ maxLength: LIMITS.secretChars }) }),
        response: { 200: Nothing },
      },
    },
    async (request) => {
      await putSecret(host, request.caller, request.params.name, request.body.value);
      return {};
    },
  );

  app.get(
    '/v1/secrets',
    {
      config,
      schema: {
        summary: "List secrets' names",
        response: { 200: pageOf(Open({ name: Slug, updatedAt: Time })) },
      },
    },
    async ({ caller }) => ({ items: await listSecrets(host.db, caller.tenant.id) }),
  );

  app.delete(
    '/v1/secrets/:name',
    { config, schema: { summary: 'Delete a secret', params, response: { 200: Nothing } } },
    async (request) => {
      await deleteSecret(host, request.caller, request.params.name);
      return {};
    },
  );
}
