import { type Command, Option } from 'commander';
import type { AuditRecord } from '../../clients/sdk/admin-types.ts';
import { positive, withSpan } from './flags.ts';
import { printJson, table } from './output.ts';
import { COLUMNS, type Filters, filtersIn, withFilters } from './records.ts';
import { type Context, listOf, onServer, type Report } from './remote.ts';

type Flags = Filters & { limit: number; cursor?: string; export?: boolean };

async function search({ api, flags }: Context<Flags>): Promise<Report | void> {
  const query = { ...filtersIn(flags), cursor: flags.cursor };
  if (flags.export) {
    const headers = { accept: 'application/x-ndjson' };
    for await (const { data } of api.stream('GET', '/v1/audit', { query, headers })) await printJson(data);
    return;
  }
  const json = await listOf<AuditRecord>(api, '/v1/audit', query, flags.limit);
  const more = json.cursor && `For older records, add --cursor ${json.cursor}`;
  return { json, lines: [...table(json.items, COLUMNS, 'No record matches.'), more] };
}

export const audit = (command: Command): Command =>
  withSpan(withFilters(command))
    .description('search the audit log, newest first')
    .option('--limit <count>', 'how many', positive, 50)
    .option('--cursor <id>', 'go on after this record')
    .addOption(new Option('--export', 'print all that match as JSON Lines, oldest first').conflicts('limit'))
    .action(onServer(search));
