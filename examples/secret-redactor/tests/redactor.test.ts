import { expect, test } from 'claude-code/testing';
import { scrubText } from '../hooks/secrets';

const ENV = { tool: 'Bash', command: 'env' } as const;
const output = (stdout: string) => ({ stdout, stderr: '', interrupted: false });
const fence = (edge: string): string => `-----${edge} RSA PRIVATE KEY-----`;

test('hides each kind of secret', () => {
  const cases = {
    'API_TOKEN=sk-abc123\nHOME=/root': 'API_TOKEN=[hidden]\nHOME=/root',
    '{"password": "two words"}': '{"password": "[hidden]"}',
    [`id AKIA${'A'.repeat(16)}.`]: 'id [hidden].',
    'aws_secret_access_key = a/b+c': 'aws_secret_access_key = [hidden]',
    [`ghp_${'a'.repeat(36)}`]: '[hidden]',
    [`Authorization: Bearer ${'a'.repeat(20)}`]: 'Authorization: Bearer [hidden]',
    'postgres://app:hunter2@db/main': 'postgres://app:[hidden]@db/main',
    [`a\r\n${fence('BEGIN')}\r\nMIIE\r\n${fence('END')}\r\nb`]: 'a\r\n[hidden]\r\nb',
    [`${fence('BEGIN')}\nMIIE, cut short`]: '[hidden]',
  };
  for (const [text, clean] of Object.entries(cases)) expect(scrubText(text)).toBe(clean);
});

test('leaves ordinary text alone', () => {
  const text = 'MAX_TOKENS=100 API_TOKEN=$TOKEN const token = read(); http://localhost:80/a@b';
  expect(scrubText(text)).toBe(text);
});

test('is not slowed by text that almost matches', () => {
  const text = ['-----BEGIN ', 'TOKEN', '://a:', 'sk- '].map((start) => start.repeat(50_000)).join(' ');
  expect(scrubText(text) === text).toBe(true);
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
