import { type Data, asData } from './shapes.ts';
import { isManaged, type Tier } from './tiers.ts';

export type FailureKind =
  /** The hook threw, or answered in a shape that its event does not take. */
  | 'throw'
  | 'timeout'
  /** A grant or a limit stopped one of its calls, and the hook then failed. */
  | 'refusal'
  /** Its isolate or its worker ended under it. */
  | 'lost'
  /** The mod is quarantined, or did not wake. */
  | 'unavailable';

export type FailureOutcome = 'skipped' | 'kept' | 'caught' | 'refused';

export interface Failure {
  mod: string;
  kind: FailureKind;
  message: string;
  outcome: FailureOutcome;
}

export type OnFailure = 'skip' | 'deny';

/** Whether the mod would have failed like this anywhere. The other kinds are modhost's doing. */
export const isOwnFailure = (kind: FailureKind): boolean => kind === 'throw' || kind === 'timeout';

/** Whether a failure that no handler answered refuses its event, where the event can be refused. */
export function refuses(mod: { tier: Tier; onFailure?: OnFailure }, kind: FailureKind): boolean {
  if (mod.onFailure !== undefined) return mod.onFailure === 'deny';
  return isManaged(mod.tier) || !isOwnFailure(kind);
}

/** What the agent is told. A mod's own error text stays out of it, since that may quote what it guards. */
export function refusalReason(mod: string, kind: FailureKind, hasRun: boolean): string {
  const cause = {
    throw: 'failed',
    timeout: 'ran out of time',
    refusal: 'was stopped by a grant or a limit',
    lost: 'lost its sandbox',
    unavailable: 'is not running',
  }[kind];
  return `The mod ${mod} ${cause}, so modhost ${hasRun ? 'withheld the result' : 'refused this'}.`;
}

/** `session.append` cannot be refused, so its row is blanked. Tool blocks keep the ids that pair them. */
export function blankedRow(row: Data, reason: string): Data {
  const message = asData(row.message);
  const content = (Array.isArray(message.content) ? message.content : []).map(asData).map((block) => {
    if (block.type === 'tool_result')
      return { type: block.type, tool_use_id: block.tool_use_id, content: reason };
    if (block.type === 'tool_use') return { type: block.type, id: block.id, name: block.name, input: {} };
    return { type: 'text', text: reason };
  });
  const { data: _withheld, ...rest } = message;
  return { ...row, message: { ...rest, content } };
}

/** Whether a result stops what its event was about. */
export function isDenial(event: string, result: unknown): boolean {
  const { deny, drop, refuse, block, decision, isDelivered } = asData(result);
  if (event === 'tool.check') return decision === 'deny';
  return (deny ?? drop ?? refuse ?? block) !== undefined || isDelivered === false;
}
