// What a tenant's mods did, and what they used.
import { Readable } from 'node:stream';
import { Type } from 'typebox';
import { ModhostError } from '../../policy/errors.ts';
import { AUDIT_KINDS } from '../../server/audit/record.ts';
import { type AuditFilter, type AuditRecord, followAudit, searchAudit } from '../../server/audit/search.ts';
import { reportUsage } from '../../server/audit/usage-report.ts';
import type { Host } from '../../server/host.ts';
import { openEventStream } from '../event-stream.ts';
import { ADMIN as config, type App, paged } from '../route.ts';
import { Closed, Data, described, Name, Open, pageOf, PageQuery, Time } from '../schemas.ts';

const { Optional, String: Text } = Type;
const HOUR_MS = 3_600_000;
const Id = Text({ pattern: '^[0-9a-f]{1,32}$' });

const SPAN = { since: Optional(Time), until: Optional(Time), mod: Optional(Name) };

const AuditQuery = Closed({
  ...SPAN,
  ...PageQuery,
  cursor: Optional(Id),
  user: Optional(Name),
  session: Optional(Name),
  tool: Optional(Name),
  outcome: Optional(Name),
  event: Optional(Name),
  kind: Optional(Text({ enum: [...AUDIT_KINDS] })),
  order: Optional(Type.Unsafe<'asc' | 'desc'>({ type: 'string', enum: ['asc', 'desc'] })),
  format: Optional(Text({ enum: ['json', 'jsonl'] })),
});

const Entry = Open({
  id: Id,
  at: Time,
  kind: Text(),
  event: Text(),
  outcome: Text(),
  user: Optional(Text()),
  session: Optional(Text()),
});

function msOf(name: string, time: string | undefined): number | undefined {
  if (time === undefined) return undefined;
  // A query string turns the "+" of an offset into a space.
  const ms = /^\d{4}-\d\d-\d\d/.test(time) ? Date.parse(time.replace(/(T[\d:.]+) /, '$1+')) : NaN;
  if (Number.isNaN(ms))
    throw new ModhostError('BAD_REQUEST', `querystring.${name} must be an ISO 8601 time.`);
  return ms;
}

async function* asLines(records: AsyncIterable<AuditRecord>): AsyncGenerator<string> {
  for await (const record of records) yield `${JSON.stringify(record)}\n`;
}

async function firstOf(records: AsyncIterable<AuditRecord>, limit: number): Promise<AuditRecord[]> {
  const found: AuditRecord[] = [];
  for await (const record of records) if (found.push(record) === limit) break;
  return found;
}

export function auditRoutes(app: App, host: Host): void {
  app.get(
    '/v1/audit',
    {
      config,
      exposeHeadRoute: false,
      schema: {
        summary: 'Search the audit log',
        description:
          '`Accept: application/x-ndjson` exports all that match, and `text/event-stream` follows the log.',
        querystring: AuditQuery,
        headers: Type.Object({ 'last-event-id': Optional(Id) }),
        response: { 200: pageOf(Entry) },
      },
    },
    async ({ query, headers, caller: { tenant, role } }, reply) => {
      const { accept = '' } = headers;
      const isExport = query.format === 'jsonl' || /ndjson|jsonl/.test(accept);
      const filter: AuditFilter = {
        ...query,
        hidesTenants: tenant === host.tenant && role !== 'operator',
        sinceMs: msOf('since', query.since),
        untilMs: msOf('until', query.until),
        order: query.order ?? (isExport ? 'asc' : 'desc'),
        cursor: headers['last-event-id'] ?? query.cursor,
      };
      if (isExport)
        return reply
          .type('application/x-ndjson')
          .send(Readable.from(asLines(searchAudit(host, tenant.id, filter))));
      if (!accept.includes('text/event-stream'))
        return paged(
          query,
          (_after, limit) => firstOf(searchAudit(host, tenant.id, filter), limit),
          ({ id }) => id,
        );

      const gone = new AbortController();
      reply.raw.on('close', () => gone.abort());
      if (reply.raw.closed) gone.abort();
      const send = openEventStream(reply, gone.signal);
      try {
        for await (const record of followAudit(host, tenant.id, filter, gone.signal))
          await send({ id: record.id, data: record });
      } finally {
        reply.raw.end();
      }
      return reply;
    },
  );

  const Usage = Open(
    { since: Time, until: Time, stepMinutes: Type.Integer(), quotas: Data, mods: Type.Array(Data) },
    'Usage',
  );
  app.get(
    '/v1/usage',
    {
      config,
      schema: {
        summary: 'Read the use of each quota, and what each mod did over time',
        querystring: Closed({
          ...SPAN,
          stepMinutes: Optional(Type.Integer({ minimum: 1, maximum: 100_000 })),
        }),
        response: { 200: described(Usage) },
      },
    },
    ({ query: { since, until, ...rest }, caller }) => {
      const untilMs = msOf('until', until) ?? Date.now();
      return reportUsage(host.db, caller.tenant, {
        ...rest,
        untilMs,
        sinceMs: msOf('since', since) ?? untilMs - HOUR_MS,
      });
    },
  );
}
