import { guardOf, optionsOf } from '../../policy/document.ts';
import { ModhostError, toErrorBody } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { missingSecretIn } from '../../policy/secrets.ts';
import { asData } from '../../policy/shapes.ts';
import { MANIFEST_PATH } from '../../sandbox/loader/whole-mod.ts';
import type { ModReport } from '../../sandbox/worker/protocol.ts';
import { newId } from '../ids.ts';
import { type ModVersion, rootOf } from '../tenants/mod-version.ts';
import type { Tenant } from '../tenants/tenant.ts';
import { Turns } from '../turns.ts';
import type { WorkerPool } from '../workers/pool.ts';
import { tierOf } from './mod-views.ts';

const composes = ({ compiled }: ModVersion): boolean =>
  compiled.module?.uses.events.includes('engine.create') ?? false;

const notServed = (): never => {
  throw new ModhostError('NOT_SERVED', 'Nothing is served to a mod that is only being tried.');
};

function failure({ name, compiled }: ModVersion, reason: string): ModhostError {
  const [, file = compiled.module?.path ?? MANIFEST_PATH, line, message = reason] =
    /^(\S+):(\d+): (.*)$/s.exec(reason) ?? [];
  const errors = [{ file, line: line && Number(line), message }];
  return new ModhostError('MOD_INVALID', `${name} did not load: ${reason}`, { errors });
}

async function runTrial(pool: WorkerPool, tenant: Tenant, candidate: ModVersion): Promise<void> {
  const others = tenant.mods.flatMap(({ name, version, isEnabled }) =>
    version && isEnabled && name !== candidate.name && composes(version) && composes(candidate)
      ? version
      : [],
  );
  const versions = [...others, candidate];
  const mods = versions.map(({ name, digest }) => {
    const options = optionsOf(tenant.policy, name);
    const order = {
      name,
      digest,
      options,
      tier: tierOf(tenant, name),
      root: rootOf(name),
      grants: {},
      envNames: [],
    };
    return { ...order, problem: missingSecretIn(options) };
  });
  const id = newId('trial');
  let reports: ModReport[] = [];
  const worker = pool.place({ tenant }, id, {
    isolates: mods.length,
    serves: {
      compiled: ({ digest }) => versions.find((version) => version.digest === digest)?.compiled,
      answer: notServed,
      saveState: notServed,
      unregister: notServed,
    },
    onNews(news) {
      if (news.type === 'mods') reports = news.mods;
    },
    onRetiring() {},
    onLost() {},
  });
  try {
    const terms = {
      cwd: '/workspace',
      serves: [],
      startInput: {},
      sessionEndMs: LIMITS.sessionEndMs,
      state: [],
    };
    await worker.call(id, 'open', terms);
    await worker.call(id, 'load', { mods, isForced: false, guard: guardOf(tenant.policy) });
  } catch (error) {
    const { mod, reason } = asData(toErrorBody(error).details);
    throw mod === candidate.name ? failure(candidate, tenant.hideSecrets(String(reason))) : error;
  } finally {
    await worker.call(id, 'close', {}).catch(() => {});
    worker.leave(id);
  }
  const { status, reason = 'its worker said nothing of it' } =
    reports.find(({ name }) => name === candidate.name) ?? {};
  if (status !== 'active') throw failure(candidate, tenant.hideSecrets(reason));
}

/** A trial is exempt from the quotas, so that a tenant at one can still roll back. So each has one at a time. */
const trials = new Turns();

/** Runs a version's top level and `register` in a worker, beside the mods that it may build on, and throws if they fail. */
export const tryLoading = (pool: WorkerPool, tenant: Tenant, candidate: ModVersion): Promise<void> =>
  trials.take(tenant.id, () => runTrial(pool, tenant, candidate));
