import { toErrorBody } from '../../policy/errors.ts';
import { isDenial } from '../../policy/failures.ts';
import { changedFields } from '../../policy/rewrites.ts';
import { isSame, withoutUndefined } from '../../policy/shapes.ts';
import type { Root, TraceEntry } from '../chain/dispatch.ts';
import { roundMs } from '../chain/timing.ts';
import type { Outcome, TraceRow } from './protocol.ts';

/** Each mod's part in an event, with names of fields and no payloads. */
function summarize(trace: readonly TraceEntry[], began: number): TraceRow[] {
  const spanOf = ({ timing: { beganAt, endedAt = beganAt } }: TraceEntry): number[] => [
    roundMs(beganAt - began),
    roundMs(endedAt - began),
  ];
  return trace.flatMap((entry, at) => {
    if (entry.tier === 'core') return [];
    const changed = changedFields(entry.received, trace[at + 1]?.received);
    const fromBeneath = trace.slice(at + 1).find(({ returned }) => returned !== undefined)?.returned;
    if (entry.returned !== undefined && !isSame(entry.returned, fromBeneath)) changed.push('result');
    const { plugin: mod, tier, outcome, event, returned, timing } = entry;
    const beneath = trace[at + 1];
    const extras = withoutUndefined({
      hasDenied: (isDenial(event, returned) && !isDenial(event, fromBeneath)) || undefined,
      budgetMs: timing.budgetMs && Math.round(timing.budgetMs),
      coreSpan: beneath?.tier === 'core' ? spanOf(beneath) : undefined,
      calls: timing.calls,
    });
    return {
      mod,
      tier,
      outcome,
      ms: roundMs(entry.ms),
      changed,
      span: spanOf(entry),
      ...entry.shadow,
      ...extras,
    };
  });
}

export async function outcomeOf(
  root: Root,
  run: (trace: TraceEntry[]) => Promise<unknown>,
): Promise<Outcome> {
  const trace: TraceEntry[] = [];
  const began = performance.now();
  const ending = await run(trace).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: toErrorBody(error) }),
  );
  return { ...ending, failures: root.failures, trace: summarize(trace, began) };
}
