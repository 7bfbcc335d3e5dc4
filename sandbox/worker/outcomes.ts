import { toErrorBody } from '../../policy/errors.ts';
import { changedFields } from '../../policy/rewrites.ts';
import { isSame } from '../../policy/shapes.ts';
import type { Root, TraceEntry } from '../chain/dispatch.ts';
import type { Outcome, TraceRow } from './protocol.ts';

/** Each mod's part in an event, with names of fields and no payloads. */
function summarize(trace: readonly TraceEntry[]): TraceRow[] {
  return trace.flatMap((entry, at) => {
    if (entry.tier === 'core') return [];
    const changed = changedFields(entry.received, trace[at + 1]?.received);
    const fromBeneath = trace.slice(at + 1).find(({ returned }) => returned !== undefined)?.returned;
    if (entry.returned !== undefined && !isSame(entry.returned, fromBeneath)) changed.push('result');
    const { plugin: mod, tier, outcome, ms } = entry;
    return { mod, tier, outcome, ms: Math.round(ms * 100) / 100, changed, ...entry.shadow };
  });
}

export async function outcomeOf(
  root: Root,
  run: (trace: TraceEntry[]) => Promise<unknown>,
): Promise<Outcome> {
  const trace: TraceEntry[] = [];
  const ending = await run(trace).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: toErrorBody(error) }),
  );
  return { ...ending, failures: root.failures, trace: summarize(trace) };
}
