// An input for each event that a client raises, and what core might answer where the event has no default.
import type { Data } from '../../../sdk/index.ts';

export interface Sample {
  event: string;
  /** Tells apart several samples of one event. */
  about?: string;
  input: Data;
  core?: (input: Data) => unknown;
}

const bash = (command: string): Data => ({ tool: 'Bash', command });
const printed = (stdout: string) => (): Data => ({ result: { stdout, stderr: '', interrupted: false } });
const said = (text: string): Data => ({ role: 'user', text });

export const SAMPLES: Sample[] = [
  {
    event: 'tool.call',
    about: 'a forced push',
    input: bash('git push --force origin main'),
    core: printed('Everything up-to-date'),
  },
  { event: 'tool.call', about: 'a destructive command', input: bash('rm -rf /'), core: printed('') },
  {
    event: 'tool.call',
    about: 'a result with a secret',
    input: bash('cat .env'),
    core: printed('PORT=8080\nDB_PASSWORD=correct-horse-battery'),
  },
  {
    event: 'tool.call',
    about: 'an edit',
    input: { tool: 'Edit', file_path: '/workspace/app.ts', old_string: 'let', new_string: 'const' },
    core: () => ({ result: 'The file has been updated.' }),
  },
  {
    event: 'tool.check',
    input: { tool: 'Bash', input: { command: 'npm publish' } },
    core: () => ({ decision: 'ask' }),
  },
  { event: 'tool.describe', input: { tool: 'Bash', description: 'Runs a shell command.' } },
  { event: 'prompt.submit', input: { text: 'Why does the build fail?' } },
  { event: 'prompt.fill', input: { text: 'Run the tests' }, core: () => ({ isFilled: true }) },
  { event: 'prompt.suggest', input: { text: 'Commit this change' }, core: () => ({ isShown: true }) },
  { event: 'prompt.edit', input: { text: 'Fix the ', inputText: 'b', cursor: 8, start: 8, end: 8 } },
  { event: 'prompt.autocomplete', input: { text: '@sr', cursor: 3 } },
  {
    event: 'prompt.compose',
    input: { tools: ['Bash', 'Read'] },
    core: () => ({ sections: [{ id: 'intro', text: 'You write software.', scope: 'shared' }] }),
  },
  { event: 'prompt.section', input: { name: 'tone', text: 'Be brief.' } },
  { event: 'prompt.context', input: { blocks: [{ name: 'gitStatus', text: 'On branch main' }] } },
  { event: 'prompt.attachment', input: { type: 'todo_reminder', text: 'Two tasks are open.' } },
  {
    event: 'prompt.mention',
    input: { path: '/workspace/.env', mention: '@.env' },
    core: () => ({ type: 'file' }),
  },
  { event: 'skill.prompt', input: { skill: 'review', text: 'Review the staged changes.' } },
  { event: 'attribution.text', input: { kind: 'commit', text: 'Written with an agent' } },
  {
    event: 'command.run',
    input: { command: 'help', args: '' },
    core: () => ({ text: 'No mod answers this command.' }),
  },
  { event: 'command.describe', input: { command: 'clear', description: 'Start a new conversation' } },
  { event: 'config.set', input: { key: 'theme', value: 'dark' } },
  { event: 'config.describe', input: { key: 'theme', label: 'Theme' } },
  { event: 'turn.start', input: { text: 'Why does the build fail?' } },
  {
    event: 'turn.step',
    input: { model: 'a-model', messageCount: 1 },
    core: ({ turnId = 'turn', index = 0 }) => ({
      turnId,
      index,
      answer: 'An import is missing.',
      toolUses: [],
    }),
  },
  { event: 'turn.complete', input: { answer: 'An import was missing. The build passes now.' } },
  { event: 'session.start', input: {} },
  { event: 'session.end', about: 'as /clear raises it', input: { reason: 'clear' } },
  {
    event: 'session.compact',
    input: { messages: [said('A long conversation')] },
    core: () => ({ messages: [said('Its summary')] }),
  },
  { event: 'session.receive', input: { text: 'The nightly build has finished.' } },
  {
    event: 'session.send',
    input: { to: 'reviewer', text: 'Ready for review.' },
    core: () => ({ isDelivered: true }),
  },
  {
    event: 'session.append',
    input: { message: { type: 'user', role: 'user', content: [{ type: 'text', text: 'Hello' }] } },
  },
  { event: 'session.attach', input: { surface: 'vscode', clientId: 'editor' } },
  { event: 'session.detach', input: { surface: 'vscode', clientId: 'editor' } },
  {
    event: 'session.measure',
    input: { context: { tokens: 52_000, window: 200_000, percent: 26 }, changed: ['context'] },
  },
  { event: 'agent.offer', input: { agent: 'Explore', description: 'Searches the code.' } },
  {
    event: 'agent.spawn',
    input: { prompt: 'Find unused exports.', description: 'Find dead code' },
    core: () => ({ model: 'a-model' }),
  },
  {
    event: 'ui.render',
    about: 'a tool row',
    input: {
      surface: 'desktop',
      component: 'ToolUse',
      requestId: 'sample',
      props: {
        tool_use_id: 'sample',
        tool: 'Bash',
        input: { command: 'npm test' },
        isRunning: false,
        isErrored: false,
        isInterrupted: false,
      },
    },
  },
  {
    event: 'ui.render',
    about: 'a reply',
    input: {
      surface: 'desktop',
      component: 'AssistantMessage',
      requestId: 'sample',
      props: { text: 'The build **passes** now.', isFirstOfReply: true },
    },
  },
  { event: 'classic.PreToolUse', input: bash('npm publish') },
  { event: 'classic.UserPromptSubmit', input: { prompt: 'Why does the build fail?' } },
  { event: 'classic.Stop', input: { stop_hook_active: false } },
];

export const titleOf = ({ event, about }: Sample): string => (about ? `${event}: ${about}` : event);
