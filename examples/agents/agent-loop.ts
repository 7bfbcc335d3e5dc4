// A coding agent with one tool, whose prompts and tool calls go through the mods of a modhost server.
import { exec } from 'node:child_process';
import { createInterface } from 'node:readline/promises';
import { parseArgs } from 'node:util';
import Anthropic from '@anthropic-ai/sdk';
import { type Data, type HandlerContext, Modhost, type ResultOf } from 'modhost/client';

const MAX_STEPS = 20;
const BASH: Anthropic.Tool = {
  name: 'Bash',
  description: 'Runs a shell command in the current folder.',
  input_schema: { type: 'object', properties: { command: { type: 'string' } }, required: ['command'] },
};

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { yes: { type: 'boolean' }, model: { type: 'string', default: 'claude-sonnet-5-6' } },
});
const {
  MODHOST_URL: url = 'http://127.0.0.1:7420',
  MODHOST_KEY: key = '',
  ANTHROPIC_API_KEY: apiKey,
  ...env
} = process.env;

async function personAgrees(question: string, signal: AbortSignal): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  using terminal = createInterface(process.stdin, process.stderr);
  return /^y/i.test(await terminal.question(`${question} [y/N] `, { signal }));
}

/** Core: what happens to a call that has passed every mod, with the input as they left it. */
async function runTool(call: Data, context: HandlerContext): Promise<ResultOf<'tool.call'>> {
  const { signal } = context;
  const { tool, tool_use_id, command } = call;
  if (tool !== 'Bash' || typeof command !== 'string')
    return { result: 'There is no such tool, or its input is wrong.', isError: true };

  const own = { result: { decision: flags.yes ? 'allow' : 'ask' } } as const;
  const { decision, reason } = await context.raise(
    'tool.check',
    { tool, tool_use_id, input: { command } },
    own,
  );
  const isAllowed =
    decision === 'allow' ||
    (decision === 'ask' && (await personAgrees(`Run ${JSON.stringify(command)}?`, signal)));
  if (!isAllowed) return { result: reason ?? 'Permission was not given.', isError: true };

  // A command that fails is a result too, and not a throw, so that redactors see its output.
  return new Promise((resolve) => {
    exec(command, { env, signal, timeout: 120_000 }, (error, stdout, stderr) =>
      resolve({ result: { stdout, stderr }, isError: error !== null }),
    );
  });
}

const anthropic = new Anthropic({ apiKey });
await using session = await new Modhost({ url, key }).openSession({ cwd: process.cwd() });

async function answer(use: Anthropic.ToolUseBlock): Promise<Anthropic.ToolResultBlockParam> {
  // The model's arguments go first, so that they cannot pass for another tool's.
  const call = { ...(use.input as Data), tool: use.name, tool_use_id: use.id, agentId: undefined };
  const { deny, result, isError, context = [] } = await session.raise('tool.call', call, runTool);
  const text = deny ?? (typeof result === 'string' ? result : JSON.stringify(result));
  const content = [text, ...context].join('\n');
  return { type: 'tool_result', tool_use_id: use.id, content, is_error: deny !== undefined || isError };
}

async function runTurn(typed: string): Promise<string> {
  const { drop, text, context = [] } = await session.raise('prompt.submit', { text: typed });
  if (drop !== undefined) return `A mod dropped the prompt: ${drop}`;
  const { turnId } = await session.raise('turn.start', { text });
  const { tools: added } = await session.read();
  const tools = added.map(
    ({ name, description, inputSchema }) =>
      ({ name, description, input_schema: inputSchema }) as Anthropic.Tool,
  );
  const messages: Anthropic.MessageParam[] = [{ role: 'user', content: [text, ...context].join('\n') }];

  for (let step = 0; step < MAX_STEPS; step++) {
    const request = { model: flags.model, max_tokens: 4096, tools: [BASH, ...tools], messages };
    const { content } = await anthropic.messages.stream(request).finalMessage();
    const uses = content.filter((block) => block.type === 'tool_use');
    if (uses.length === 0) {
      const said = content.map((block) => (block.type === 'text' ? block.text : '')).join('');
      return (await session.raise('turn.complete', { turnId, answer: said })).text;
    }
    const results = [];
    for (const use of uses) results.push(await answer(use));
    messages.push({ role: 'assistant', content }, { role: 'user', content: results });
  }
  return `Stopped after ${MAX_STEPS} steps.`;
}

console.log(await runTurn(positionals.join(' ')));
