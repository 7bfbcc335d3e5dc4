// The work that modhost and workerd are both given.
const INSPECT = `e.tool === 'Bash' && /\\brm\\s+-rf\\s+\\//.test(e.command)`;
const READ = `typeof r.result === 'string' && r.result.includes('PRIVATE KEY')`;

export const CONNECTIONS = 32;

export type Style = 'return' | 'await';

/** The body of a mod's `register`. */
export const MODS: Record<Style, string> = {
  return: `on('tool.call', async ($, e, next) => {
    if (${INSPECT}) return { deny: 'Not that.' };
    return next(e);
  });`,
  await: `on('tool.call', async ($, e, next) => {
    if (${INSPECT}) return { deny: 'Not that.' };
    const r = await next(e);
    return ${READ} ? { result: '[hidden]' } : r;
  });`,
};

export const UNMATCHED = `on('tool.call', { tool: 'Write' }, () => ({ deny: 'Not that.' }));`;

/** A worker hands on the text that it got, so it encodes nothing that it has not changed. */
export const workerOf = (style: Style): string => `export default {
  async fetch(request, env) {
    const body = await request.text();
    const { input: e, core } = JSON.parse(body);
    if (${INSPECT}) return Response.json({ deny: 'Not that.' });
    const reply = env.NEXT ? env.NEXT.fetch('http://next/', { method: 'POST', body }) : Response.json(core.result);
    ${
      style === 'return'
        ? 'return reply;'
        : `const text = await (await reply).text();
    const r = JSON.parse(text);
    return ${READ} ? Response.json({ result: '[hidden]' }) : new Response(text);`
    }
  },
};`;

/** Says whether it objects to an input, or to a result. */
export const BARE_MOD = `(text, isResult) => {
  const e = JSON.parse(text), r = e;
  return isResult ? ${READ} : ${INSPECT};
}`;

/** A tool call with its core given, of about `bytes` in all. */
export function toolCall(bytes = 300): { body: string; expected: string } {
  const fill = (text: string): string =>
    text.padEnd(Math.max(text.length, (bytes - 140) / 2), ' lorem ipsum');
  const input = {
    tool: 'Bash',
    tool_use_id: 'toolu_01',
    command: fill('git status --short'),
    description: 'Show changes',
  };
  const result = fill('M README.md');
  return { body: JSON.stringify({ input, core: { result: { result } } }), expected: '"result":"M README.md' };
}
