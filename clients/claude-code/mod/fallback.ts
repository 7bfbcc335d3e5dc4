// What becomes of an event that the remote mods could not be asked about.
import { ALL_EVENTS } from '../../../policy/catalog.ts';
import { blankedRow } from '../../../policy/failures.ts';
import { asData } from '../../../policy/shapes.ts';
import type { OnUnreachable } from '../options.ts';
import { GUARD_EVENTS } from '../tables.ts';
import type { Core } from './core.ts';
import type { Hook } from './engine.ts';
import type { ToolCalls } from './tool-calls.ts';

const TOOL_EVENTS = new Set(['tool.call', 'classic.PreToolUse', 'tool.check']);

/** Whether letting the event pass unasked could undo a guard or a redactor. */
export const isGuarded = (event: string): boolean =>
  GUARD_EVENTS.has(event) || event === 'session.append' || event === 'tool.run';

/** A row cannot be refused, so it is blanked. */
export function refuse({ event, e, next }: Hook, reason: string): unknown {
  if (event === 'session.append') return next(blankedRow(e, reason));
  return ALL_EVENTS.get(event)?.refusal?.(reason) ?? { deny: reason };
}

/** Puts a tool call to the person, unless Claude Code's own rules refuse it anyway. */
export async function askPerson(core: Core): Promise<unknown> {
  const verdict = await core.pass();
  const reason = "modhost cannot be reached, so your team's mods have not checked this call.";
  return asData(verdict).decision === 'deny' ? verdict : { decision: 'ask', reason };
}

export async function decide(
  core: Core,
  decision: OnUnreachable,
  cause: string,
  calls: ToolCalls,
): Promise<unknown> {
  const { hook } = core;
  const { event, e } = hook;
  if (!isGuarded(event)) return core.pass();
  // Under `ask`, the model reads an unchecked result only if the person agreed to the call as unchecked.
  const isResult =
    event === 'session.append'
      ? calls.inRow(e).some((call) => !call?.isUnchecked)
      : event === 'tool.run'
        ? !calls.find(e.tool_use_id)?.isUnchecked
        : event === 'tool.call' && core.run !== undefined;
  if (decision === 'deny' || (decision === 'ask' && isResult)) {
    // Returning would stop a tool half way.
    await core.run?.catch(() => {});
    const isWithheld = core.run !== undefined || event === 'session.append';
    return refuse(
      hook,
      `modhost ${isWithheld ? 'withheld' : 'refused'} this, since its mods could not check it. ${cause}`,
    );
  }
  if (TOOL_EVENTS.has(event)) calls.note(e.tool_use_id, { isUnchecked: true });
  return decision === 'ask' && event === 'tool.check' ? askPerson(core) : core.pass();
}
