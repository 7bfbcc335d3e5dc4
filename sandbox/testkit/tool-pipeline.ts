import { EVENTS } from '../../policy/events.ts';
import { asData, type Data, withoutUndefined } from '../../policy/shapes.ts';
import { runChain } from '../chain/descend.ts';
import type { Descent } from '../chain/dispatch.ts';
import { markRewritten } from '../chain/onward.ts';

const errorResult = (text: string): Data => ({ ref: 1, result: `Error: ${text}`, text, isError: true });

async function ask(
  event: 'classic.PreToolUse' | 'tool.check',
  input: Data,
  from: Descent,
  answer: Data,
): Promise<Data> {
  const dispatch = { event, rule: EVENTS[event], core: async (): Promise<Data> => answer };
  return asData(await runChain(dispatch, input, from.context, { signal: from.signal }));
}

/** What an engine does between the last `tool.call` hook and the tool, which in a test is the test's hook. */
export async function checkThenRun(
  descent: Descent,
  runTool: (input: Data) => Promise<unknown>,
): Promise<unknown> {
  const { tool, tool_use_id, agentId, requestMeta, ...given } = descent.input;
  const before = await ask('classic.PreToolUse', { ...given, tool, tool_use_id }, descent, {});
  if (typeof before.deny === 'string') return errorResult(before.deny);

  const input = asData(before.updatedInput ?? given);
  const from = before.updatedInput ? markRewritten(descent) : descent;
  const question = withoutUndefined({ tool, input, tool_use_id, agentId });
  const { decision, reason } = await ask('tool.check', question, from, { decision: 'allow' });
  if (decision !== 'allow') {
    const because = decision === 'ask' ? 'a test has nobody to ask' : 'it was denied';
    return errorResult(
      `Permission to use ${String(tool)} was not given: ${typeof reason === 'string' ? reason : because}`,
    );
  }
  const envelope = withoutUndefined({ tool, tool_use_id, agentId, requestMeta });
  return runTool(before.updatedInput ? { ...input, ...envelope } : descent.input);
}
