import { once } from 'node:events';
import { relative, resolve } from 'node:path';
import { pino } from 'pino';
import { buildApp } from '../api/app.ts';
import { messageOf, ModhostError } from '../policy/errors.ts';
import { LIMITS } from '../policy/limits.ts';
import { shellWord } from '../policy/shell.ts';
import { type Host, startHost } from '../server/host.ts';
import { operatorKeyPath } from '../server/key-files.ts';
import { drainSessions } from '../server/sessions/sleep.ts';
import { isOn, pluginDirsOf } from './settings.ts';
import { postSign } from './target.ts';
import { printable } from './terminal.ts';

export interface ServeFlags {
  host: string;
  port: number;
  data: string;
  pluginDir?: string[];
  watch?: boolean;
  signInLink?: boolean;
  policy?: string;
  workspaces?: string;
  allowPrivateEgress?: string[];
  sessionEndMs: number;
  sessionIdleMs: number;
  sessionExpiryMs: number;
  auditDays: number;
  databaseUrl?: string;
  advertise?: string;
  leaseMs: number;
  drainMs: number;
  logLevel: string;
}

function greeting(url: string, host: Host, keyFile: string | undefined, code: string | undefined): string {
  const key = keyFile === undefined ? '$MODHOST_OPERATOR_KEY' : `$(cat ${shellWord(keyFile)})`;
  const mods = host.tenant.mods.map(({ name, version }) =>
    version ? name : `${name} (refused: see the log)`,
  );
  const link =
    code && `#code=${code}\n  The link signs you in once, within ${LIMITS.signInCodeMs / 60_000} minutes.`;
  return `
modhost is listening on ${url}
  Mods: ${mods.join(', ') || 'none'}
  Key:  ${keyFile === undefined ? 'from MODHOST_OPERATOR_KEY' : `in ${keyFile}`}

Open the console:
  ${url}/${link ?? ''}

Or open a session, and raise an event in it:
  AUTH="Authorization: Bearer ${key}"
  SESSION=${url}/v1/sessions/$(curl -s -X POST ${url}/v1/sessions -H "$AUTH" | cut -d'"' -f4)
  curl -s $SESSION/events/tool.call -H "$AUTH" -d '{"input":{"tool":"Bash","command":"rm -rf /"}}'
`;
}

export async function serve(flags: ServeFlags): Promise<number> {
  const { env } = process;
  const log = pino({ level: flags.logLevel });
  const dataDir = resolve(flags.data);
  const givenKey = env.MODHOST_OPERATOR_KEY || undefined;
  if (givenKey !== undefined && /\s/.test(givenKey))
    throw new ModhostError('BAD_CONFIG', 'MODHOST_OPERATOR_KEY may not hold white space.');
  if (flags.advertise !== undefined && !/^https?:$/.test(URL.parse(flags.advertise)?.protocol ?? ''))
    throw new ModhostError('BAD_CONFIG', '--advertise must be an http:// or https:// URL.');
  if (flags.databaseUrl && flags.advertise === undefined && ['0.0.0.0', '::'].includes(flags.host))
    throw new ModhostError(
      'BAD_CONFIG',
      `With --host ${flags.host}, give --advertise: the URL at which other nodes reach this one.`,
    );
  const stopped = Promise.race(['SIGINT', 'SIGTERM'].map((signal) => once(process, signal)));

  const host = await startHost({
    dataDir,
    log,
    pluginDirs: pluginDirsOf(flags),
    policyFile: flags.policy,
    workspaces: flags.workspaces && resolve(flags.workspaces),
    watch: flags.watch ?? isOn(env.MODHOST_WATCH ?? env.CLAUDE_CODE_PLUGIN_DIR_WATCH),
    allowedCidrs: flags.allowPrivateEgress ?? [],
    sessionEndMs: flags.sessionEndMs,
    sessionIdleMs: flags.sessionIdleMs,
    sessionExpiryMs: flags.sessionExpiryMs,
    auditDays: flags.auditDays,
    databaseUrl: flags.databaseUrl || undefined,
    leaseMs: flags.leaseMs,
    operatorKey: givenKey,
    secretKey: env.MODHOST_SECRET_KEY || undefined,
  });
  try {
    const app = await buildApp({ host, log });
    const url = await app.listen({ host: flags.host, port: flags.port }).catch((error: unknown) => {
      throw new ModhostError(
        'BAD_CONFIG',
        `Cannot listen on ${flags.host}:${flags.port}: ${messageOf(error)}`,
      );
    });
    await host.cluster.advertise(flags.advertise ?? url);
    log.info(
      { confinement: host.confinement },
      `Workers run under Node's permissions${host.confinement === 'bubblewrap' ? ', inside bubblewrap' : ' alone: bubblewrap does not work here'}`,
    );
    await using _sign = givenKey === undefined ? await postSign(url, dataDir) : undefined;
    const keyFile = operatorKeyPath(dataDir);
    const nearby = relative('.', keyFile);
    // Whoever reads the link first is the operator, so it goes into a log only on request.
    const printsLink =
      flags.signInLink ?? isOn(env.MODHOST_SIGN_IN_LINK ?? String(process.stderr.isTTY === true));
    console.error(
      printable(
        greeting(
          url,
          host,
          givenKey === undefined ? (nearby.startsWith('..') ? keyFile : nearby) : undefined,
          printsLink ? app.issueSignInCode() : undefined,
        ),
      ),
    );
    await stopped;
    log.info('Handing sessions over before shutting down');
    await drainSessions(host, flags.drainMs);
    await app.close();
  } finally {
    await host.close();
  }
  return 0;
}
