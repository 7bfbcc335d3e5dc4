import { EVENTS } from '../../policy/events.ts';
import { asData, type Data } from '../../policy/shapes.ts';
import { runChain } from './descend.ts';
import { type Dispatch, engineContext, type Root } from './dispatch.ts';
import type { ModSpec } from './world.ts';

const NEVER_ABORTED = new AbortController().signal;

function describe({ name, tier, root, compiled }: ModSpec): Data {
  const { events = [], calls = [], env, state } = compiled.module?.uses ?? {};
  const uses: Data = { events, calls };
  if (env && env.reads.length + env.writes.length > 0) uses.env = env;
  if (state && state.reads.length + state.writes.length > 0) uses.state = state;
  const { version } = compiled.manifest;
  return {
    name,
    tier,
    root,
    ...(version === undefined ? {} : { version }),
    provenance: `${name}@inline`,
    uses,
    provides: compiled.provides,
    unread: [],
    // modhost does not read hosts out of source: it checks each request against the grants instead.
    hosts: { named: [], unread: compiled.module ? [{ kind: 'modules', reason: 'unlisted' }] : [] },
  };
}

/** Raises `plugin.register` among the mods of `root`, and resolves to why the mod may not join, if it may not. */
export async function judge(spec: ModSpec, root: Root): Promise<string | undefined> {
  let isModuleRemoved = false;
  const dispatch: Dispatch = {
    event: 'plugin.register',
    rule: EVENTS['plugin.register'],
    async core({ input }) {
      const { modules } = asData(input.provides);
      isModuleRemoved ||=
        spec.compiled.module !== undefined && Array.isArray(modules) && modules.length === 0;
      return { allow: true };
    },
  };
  const trace: Parameters<typeof runChain>[3]['trace'] = [];
  const context = { ...engineContext(root), isStarting: true };
  const { refuse } = asData(
    await runChain(dispatch, describe(spec), context, { signal: NEVER_ABORTED, trace }),
  );
  if (typeof refuse !== 'string')
    return isModuleRemoved ? 'a plugin.register hook kept its hooks module out' : undefined;
  const refuser = trace.findLast((entry) => asData(entry.returned).refuse !== undefined);
  return `${refuser?.plugin ?? 'a mod'} refused it: ${refuse}`;
}
