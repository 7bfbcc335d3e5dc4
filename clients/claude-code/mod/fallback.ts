// What becomes of an event that the remote mods could not be asked about.
import { ALL_EVENTS } from '../../../policy/catalog.ts';
import { blankedRow } from '../../../policy/failures.ts';
import { asData } from '../../../policy/shapes.ts';
import type { OnUnreachable } from '../options.ts';
import { isGuarded } from '../tables.ts';
import type { Core } from './core.ts';
import type { Hook } from './engine.ts';
import { isCheck, type ToolCalls } from './tool-calls.ts';

/** A row cannot be refused, so it is blanked. */
export function refuse({ event, e, next }: Hook, reason: string, calls: ToolCalls): unknown {
  if (event === 'session.append') return next(blankedRow(e, reason));
  if (event === 'classic.UserPromptSubmit') return { block: reason };
  if (event !== 'classic.PostToolUse') return ALL_EVENTS.get(event)?.refusal?.(reason) ?? { deny: reason };
  calls.note(e.tool_use_id, { text: reason });
  return next(e);
}

/** Whether the event stands for a result that was not known to go unchecked when its call was let through. */
function holdsResult({ hook: { event, e }, run }: Core, calls: ToolCalls): boolean {
  if (event === 'session.append') return calls.inRow(e).some((call) => !call?.isUnchecked);
  if (event === 'tool.run' || event === 'classic.PostToolUse') return !calls.find(e.tool_use_id)?.isUnchecked;
  return event === 'tool.call' && run !== undefined;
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
  const isResult = holdsResult(core, calls);
  if (decision === 'deny' || (decision === 'ask' && isResult)) {
    // Returning would stop a tool half way.
    await core.run?.catch(() => {});
    const verb = isResult ? 'withheld' : 'refused';
    return refuse(hook, `modhost ${verb} this, since its mods could not check it. ${cause}`, calls);
  }
  if (event === 'tool.call' || isCheck(event)) calls.note(e.tool_use_id, { isUnchecked: true });
  return decision === 'ask' && event === 'tool.check' ? askPerson(core) : core.pass();
}
