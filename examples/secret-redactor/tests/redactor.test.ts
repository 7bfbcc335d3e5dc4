import { expect, test } from 'claude-code/testing';
import { scrubText } from '../hooks/secrets';
import { DAMAGED, HARMLESS, MISSED, SECRETS } from './cases';

const ENV = { tool: 'Bash', command: 'env' } as const;
const output = (stdout: string) => ({ stdout, stderr: '', interrupted: false });
const SLOW = { timeoutMs: 60_000 };

const filled = (text: string): string =>
  text.replace(/‹(\d+)›/g, (_, length) => ''.padEnd(Number(length), 'q7Zp2Lx9Vk4Tb8Rm3Wd6'));

for (const [kind, texts] of Object.entries(SECRETS)) {
  test(`hides ${texts.length} secrets, and nothing around them: ${kind}`, () => {
    for (const text of texts.map(filled)) {
      const clean = text.replace(/«[^»]*»/g, '[hidden]');
      expect(scrubText(text.replace(/[«»]/g, ''))).toBe(clean);
      expect(scrubText(clean)).toBe(clean);
    }
  });
}

for (const [kind, texts] of Object.entries(HARMLESS)) {
  test(`leaves ${texts.length} harmless texts alone: ${kind}`, () => {
    for (const text of texts.map(filled)) expect(scrubText(text)).toBe(text);
  });
}

test('gets wrong the texts that the README counts as wrong', () => {
  for (const text of Object.values(MISSED).flat()) expect(scrubText(text)).toBe(text);
  for (const text of Object.values(DAMAGED).flat()) expect(scrubText(text)).toContain('[hidden]');
});

test('finds a secret after megabytes of text, and after text that almost matches', SLOW, () => {
  const starts = [
    '-----BEGIN PRIVATE KEY-----\nComment: ',
    'token=',
    'key="a\\"',
    '://a:',
    'eyJ',
    'xoxb-a-_',
    '"',
  ];
  const texts = [...starts.map((start) => start.repeat(10_000)), 'const a = read("b");\n'.repeat(200_000)];
  for (const text of texts)
    expect(scrubText(`${text}\n\n.\nDB_PASS=abc`).slice(-16)).toBe('DB_PASS=[hidden]');
});

test('hides the fields of an object result, and leaves images whole', async ($, on) => {
  const image = { type: 'image', data: filled('/AIza‹35›/') };
  const record = (secret: string) => ({
    rows: [{ id: 1, password: secret, nextPageToken: 'abc123', note: null }],
    env: [{ name: 'DB_PASS', value: secret }],
    headers: { authorization: `Basic ${secret}` },
    image,
  });
  on('tool.call', () => ({ result: record('hunter2') }));
  expect((await $.tool.call({ tool: 'mcp__db__query' })).result).toEqual(record('[hidden]'));
});

const write = (content: string) => ({ tool: 'Write', file_path: '/app/file', content }) as const;

test('refuses to write the placeholder where a secret was', async ($) => {
  const calls: any[] = [
    write('PORT=1\nAPI_TOKEN=[hidden]\n'),
    write('{"url": "postgres://app:[hidden]@db"}'),
    write('[hidden]\n'),
    write('const client = connect("[hidden]");'),
    write('machine example.com login dana password [hidden]'),
    write('mysql -u root -p[hidden]'),
    { tool: 'Edit', file_path: '/app/.env', old_string: 'A=1', new_string: 'A=1\nDB_PASS=[hidden]' },
    { tool: 'NotebookEdit', notebook_path: '/a.ipynb', new_source: 'key = "[hidden]"' },
    { tool: 'Bash', command: "cat > .env <<'EOF'\nAPI_TOKEN=[hidden]\nEOF" },
    { tool: 'Bash', command: "sed -i 's/^API_TOKEN=.*/API_TOKEN=[hidden]/' .env" },
    { tool: 'mcp__files__write', files: [{ text: 'password: [hidden]' }] },
  ];
  for (const call of calls) expect((await $.tool.call(call)).deny).toContain('lose the real value');
});

test('lets [hidden] be a selector, an index or a search', async ($, on) => {
  on('tool.call', () => ({ result: 'done' }));
  const calls: any[] = [
    write('[hidden] { display: none }\n.tab:not([hidden]),\ndiv[hidden] { color: red }'),
    write('[hidden],\ntemplate {\n  display: none;\n}'),
    write('<p [hidden]="isDone">'),
    write("document.querySelectorAll('[hidden]'); sizes[hidden] = 1;"),
    { tool: 'Grep', pattern: 'TOKEN=[hidden]' },
    { tool: 'Bash', command: "grep -rF '[hidden]' src" },
  ];
  for (const call of calls) expect(await $.tool.call(call)).toEqual({ result: 'done' });
});

test('lets a sentence mention [hidden] only until a secret has been hidden', async ($, on) => {
  on('tool.call', (_, e) => ({ result: e.tool === 'Bash' ? filled('Log in with ghp_‹36› today.') : 'done' }));
  const note = write('Log in with [hidden] today.');
  expect((await $.tool.call(note)).result).toBe('done');
  await $.tool.call(ENV);
  expect((await $.tool.call(note)).deny).toContain('lose the real value');
});

test('hides secrets in a file that is attached to the prompt', async ($, on) => {
  on('prompt.attachment', (_, e) => ({ text: e.text }));
  const attachment: any = { type: 'file', text: '1\tAPI_TOKEN=abc', origin: { kind: 'engine' } };
  expect(await $.prompt.attachment(attachment)).toEqual({ text: '1\tAPI_TOKEN=[hidden]' });
});

test('changes the result of a tool that succeeded', async ($, on) => {
  on('tool.call', { tool: 'Bash' }, () => ({ result: output('API_TOKEN=abc') }));
  expect((await $.tool.call(ENV)).result).toEqual(output('API_TOKEN=[hidden]'));
});

test('answers for a tool that failed', async ($, on) => {
  on('tool.call', () => ({ isError: true, result: 'bad API_TOKEN=abc', text: 'bad API_TOKEN=abc' }));
  expect(await $.tool.call(ENV)).toEqual({ deny: 'bad API_TOKEN=[hidden]' });
});

test('withholds a result that it could not check', async ($) => {
  expect((await $.tool.call(ENV)).deny).toContain('withheld');
});

test('hides secrets in the row that the model reads', async ($) => {
  const row = (content: string) => [{ type: 'tool_result', tool_use_id: 'use-1', content }];
  const { message } = await $.session.append({
    message: { type: 'user', role: 'user', content: row('API_TOKEN=abc') },
    door: 'tool-result',
    origin: { kind: 'tool', tool: 'Bash' },
    uuid: 'row-1',
  });
  expect(message?.content).toEqual(row('API_TOKEN=[hidden]'));
});
