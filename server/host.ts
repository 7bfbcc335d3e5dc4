import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { findBubblewrap } from './bubblewrap.ts';
import type { Log } from './log.ts';
import { Egress } from './services/egress.ts';
import { Jail } from './services/jail/jail.ts';
import { Store } from './services/store.ts';
import { Sessions } from './sessions/sessions.ts';
import { openDatabase } from './storage/database.ts';
import { LocalFiles, type LocalSources } from './tenants/local-files.ts';
import { Tenant } from './tenants/tenant.ts';
import { WorkerPool } from './workers/pool.ts';

export interface HostOptions extends LocalSources {
  dataDir: string;
  workspaces?: string;
  watch: boolean;
  allowedCidrs: readonly string[];
  sessionEndMs: number;
  log: Log;
}

/** A whole server, less its HTTP. */
export interface Host {
  tenant: Tenant;
  localFiles: LocalFiles;
  sessions: Sessions;
  /** What confines a worker, beyond its isolates. */
  confinement: 'bubblewrap' | 'permissions';
  close(): Promise<void>;
}

export async function startHost(options: HostOptions): Promise<Host> {
  const { dataDir, log, sessionEndMs, allowedCidrs, workspaces = join(dataDir, 'workspaces') } = options;
  await using cleanup = new AsyncDisposableStack();
  await mkdir(dataDir, { recursive: true, mode: 0o700 });

  const egress = cleanup.adopt(new Egress({ allowedCidrs }), (open) => open.close());
  const database = cleanup.adopt(await openDatabase({ file: join(dataDir, 'modhost.db') }), (open) =>
    open.destroy(),
  );
  const bubblewrap = await findBubblewrap();
  const pool = cleanup.adopt(new WorkerPool(bubblewrap, log), (open) => open.close());
  const jailFolder = join(dataDir, 'jail');
  await rm(jailFolder, { recursive: true, force: true });
  const jail = new Jail({ bubblewrap, folder: jailFolder });
  const store = new Store(database);
  const sessions = cleanup.adopt(
    new Sessions({ store, egress, jail, pool, log, workspaces, sessionEndMs }),
    (open) => open.close(),
  );

  const tenant = new Tenant('default');
  const localFiles = cleanup.adopt(new LocalFiles(tenant, options, log), (open) => open.close());
  await Promise.all([localFiles.read(), pool.ready()]);
  if (options.watch) localFiles.watch();

  const running = cleanup.move();
  return {
    tenant,
    localFiles,
    sessions,
    confinement: bubblewrap ? 'bubblewrap' : 'permissions',
    close: () => running.disposeAsync(),
  };
}
