// Every method of the contract is called once with no client to help, and once with a client that serves all.
import t from 'tap';
import { METHODS } from '../../policy/methods.ts';
import { startMockAnthropic } from '../support/mock-anthropic.ts';
import { startMockMcp } from '../support/mock-mcp.ts';
import { startServer } from '../support/server.ts';
import { commandsFor, itemsOf, outcomeOf, runCommand, startCommand, waitForItem } from './support.ts';

const CONTRACT = {
  plugin: 'name root',
  ui: 'resolve invalidate open close panes focus scroll toast notify status log notice ask copy selection blit',
  command: 'register run list',
  tool: 'register call check list',
  agent: 'register spawn list',
  model: 'complete fork classify',
  mcp: 'call connect',
  prompt: 'submit read fill suggest compose',
  turn: 'abort',
  session: 'messages cwd root model turns id repo surfaces usage version compact send append authorize',
  config: 'list set',
  settings: 'read',
  env: 'get set',
  fs: 'read write list exists stat ancestors',
  store: 'get set delete keys',
  state: 'get set',
  clock: 'now sleep after every',
  http: 'fetch',
  process: 'run spawn',
  audio: 'play speak',
  telemetry: 'log mark',
};

const anthropic = await startMockAnthropic();
const mcp = await startMockMcp();
t.teardown(() => Promise.all([anthropic.close(), mcp.close()]));

const COUNT = `{ plugin: 'walker', key: 'count' }`;
const NOTE = { type: 'user', content: [{ type: 'text', text: 'hi' }] };
const CELL = Buffer.from(Uint32Array.of(35, 0, 0).buffer).toString('base64');
const ROW = { role: 'user', text: 'hi' };

/** `server` matches the value with no client, `shown` the feed's item, and `client` is what a client answers. */
const CALLS: Record<string, { call: string; server?: unknown; shown?: unknown; client?: unknown }> = {
  'plugin.name': { call: `$.plugin.name`, server: 'walker' },
  'plugin.root': { call: `$.plugin.root`, server: '/modhost/mods/walker' },
  'ui.resolve': { call: `$.ui.resolve({ surface: 'desktop' }).Text({})`, server: { type: 'Text' } },
  'ui.invalidate': { call: `$.ui.invalidate('tool.describe')`, shown: { event: 'tool.describe' } },
  'ui.open': { call: `$.ui.open({ id: 'p' })`, server: { isPlaced: true }, shown: { id: 'p' } },
  'ui.panes': { call: `$.ui.panes()`, server: [{ id: 'p', isPlaced: true }] },
  'ui.blit': { call: `$.ui.blit({ requestId: 'p', key: 'r', cells: '${CELL}' })`, shown: { cells: CELL } },
  'ui.close': { call: `$.ui.close({ id: 'p' })`, shown: { id: 'p' } },
  'ui.focus': { call: `$.ui.focus({ requestId: 'p', key: 'k' })`, client: { deny: 'no keyboard' } },
  'ui.scroll': { call: `$.ui.scroll({ to: 'end', in: 'p' })`, client: { deny: 'it fits' } },
  'ui.toast': { call: `$.ui.toast('hi')`, shown: { text: 'hi', timeoutMs: 4000 } },
  'ui.notify': { call: `$.ui.notify('hi')`, server: { isSent: true }, shown: { title: 'walker' } },
  'ui.status': { call: `$.ui.status('busy')`, shown: { text: 'busy' } },
  'ui.log': { call: `$.ui.log(1)`, shown: { text: '1', to: 'transcript' } },
  'ui.notice': { call: `$.ui.notice('toolu_1', 'hi')`, shown: { tool_use_id: 'toolu_1' } },
  'ui.ask': { call: `$.ui.ask('Go on?')`, client: 'Yes' },
  'ui.copy': { call: `$.ui.copy({ text: 'hi' })`, client: { isCopied: true } },
  'ui.selection': { call: `$.ui.selection()`, client: { text: 'picked' } },
  'command.register': {
    call: `$.command.register({ name: 'c', description: 'd' })`,
    server: { command: 'c' },
  },
  'command.run': { call: `$.command.run({ command: 'cost' })`, client: { text: 'free' } },
  'command.list': { call: `$.command.list()`, server: [{ name: 'c' }], client: [{ name: 'help' }] },
  'tool.register': {
    call: `$.tool.register({ name: 't', description: 'd' })`,
    server: { tool: 'mcp__walker__t' },
  },
  'tool.call': { call: `$.tool.call({ tool: 'Read' })`, client: { result: 'text' } },
  'tool.check': { call: `$.tool.check({ tool: 'Read', input: {} })`, client: { decision: 'ask' } },
  'tool.list': { call: `$.tool.list()`, server: [{ name: 'mcp__walker__t' }], client: [{ name: 'Read' }] },
  'agent.register': {
    call: `$.agent.register({ name: 'a', description: 'd', prompt: 'p' })`,
    server: { agent: 'walker:a' },
  },
  'agent.spawn': { call: `$.agent.spawn({ prompt: 'look' })`, client: { model: 'm' } },
  'agent.list': { call: `$.agent.list()`, client: [{ id: 'a1' }] },
  'model.complete': { call: `$.model.complete({ model: 'm', prompt: 'hi' })`, server: { text: 'ok' } },
  'model.classify': { call: `$.model.classify('fine', ['bad', 'ok'])`, server: 'ok' },
  'model.fork': { call: `$.model.fork({ prompt: 'hi' })`, client: { isAnswered: true, text: 'forked' } },
  'mcp.connect': { call: `$.mcp.connect('own')`, server: { isConnected: true } },
  'mcp.call': {
    call: `$.mcp.call('tracker', 'echo', { text: 'hi' })`,
    server: { content: [{ text: 'hi' }] },
  },
  'prompt.submit': { call: `$.prompt.submit({ text: 'hi' })`, client: { text: 'hi' } },
  'prompt.read': { call: `$.prompt.read()`, client: { text: 'draft', cursor: 5 } },
  'prompt.fill': { call: `$.prompt.fill({ text: 'hi' })`, client: { isFilled: true } },
  'prompt.suggest': { call: `$.prompt.suggest({ text: 'hi' })`, client: { isShown: true } },
  'prompt.compose': {
    call: `$.prompt.compose()`,
    client: { sections: [{ id: 's', text: '', scope: 'shared' }] },
  },
  'turn.abort': { call: `$.turn.abort({ turnId: 't' })`, client: undefined },
  'session.messages': { call: `$.session.messages()`, client: [ROW] },
  'session.cwd': { call: `$.session.cwd()`, server: '/repo' },
  'session.root': { call: `$.session.root()`, server: '/repo' },
  'session.model': { call: `$.session.model()`, client: 'm' },
  'session.turns': { call: `$.session.turns()`, client: 3 },
  'session.id': { call: `$.session.id()`, server: /^s_/ },
  'session.repo': { call: `$.session.repo()`, client: { name: 'repo' } },
  'session.surfaces': { call: `$.session.surfaces()`, server: ['terminal'] },
  'session.usage': { call: `$.session.usage()`, client: { context: { tokens: 9 } } },
  'session.version': { call: `$.session.version()`, server: { version: '2.1.304' } },
  'session.compact': { call: `$.session.compact()`, client: { messages: [ROW] } },
  'session.send': {
    call: `$.session.send({ to: 'agent-1', text: 'hi' })`,
    server: { isDelivered: false },
    client: { isDelivered: true },
  },
  'session.append': {
    call: `$.session.append({ message: ${JSON.stringify(NOTE)} })`,
    client: { message: NOTE, uuid: 'u' },
  },
  'session.authorize': { call: `(await $.session.authorize()) === null`, server: true },
  'config.list': { call: `$.config.list()`, server: [{ key: 'walker.tone' }], client: [{ key: 'theme' }] },
  'config.set': { call: `$.config.set({ key: 'theme', value: 'dark' })`, client: { value: 'dark' } },
  'settings.read': { call: `$.settings.read()`, server: { pluginConfigs: { walker: {} } } },
  'env.set': { call: `$.env.set('TONE', 'dry')`, server: {}, client: {} },
  'env.get': { call: `$.env.get('TONE')`, server: 'dry', client: 'warm' },
  'fs.write': {
    call: `$.fs.write('a/NOTES.md', 'é').then(() => 'written')`,
    server: 'written',
    client: 'written',
  },
  'fs.read': { call: `$.fs.read('a/NOTES.md')`, server: 'é', client: 'theirs' },
  'fs.list': { call: `$.fs.list()`, server: [{ name: 'a', kind: 'dir' }], client: [{ name: 'b' }] },
  'fs.exists': { call: `$.fs.exists('a')`, server: true, client: false },
  'fs.stat': { call: `$.fs.stat('a/NOTES.md')`, server: { kind: 'file', size: 2 }, client: { size: 9 } },
  'fs.ancestors': {
    call: `$.fs.ancestors({ names: ['NOTES.md'], of: '/repo/a/b.ts' })`,
    server: [{ dir: '/repo/a', content: 'é' }],
    client: [{ dir: '/' }],
  },
  'store.set': { call: `$.store.set('k', 1, { ifVersion: 0 })`, server: { isSet: true } },
  'store.get': { call: `$.store.get('k', { isVersioned: true })`, server: { value: 1, version: Number } },
  'store.keys': { call: `$.store.keys()`, server: ['k'] },
  'store.delete': { call: `$.store.delete('k').then(() => $.store.keys()).then(String)`, server: /^$/ },
  'state.set': { call: `$.state.set(${COUNT}, 7)`, server: { isSet: true, version: 1 } },
  'state.get': { call: `$.state.get(${COUNT})`, server: { value: 7, version: 1 } },
  'clock.now': { call: `Math.abs((await $.clock.now()) - Date.now()) < 60_000`, server: true },
  'clock.sleep': {
    call: `await (async (from) => (await $.clock.sleep(30), Date.now() - from >= 25))(Date.now())`,
    server: true,
  },
  'clock.after': { call: `new Promise((done) => $.clock.after(1, () => done('rang')))`, server: 'rang' },
  'clock.every': {
    call: `new Promise((done) => {
      let rings = 0;
      const timer = $.clock.every(1, () => ++rings === 3 && (timer.cancel(), done(rings)));
    })`,
    server: 3,
  },
  'http.fetch': {
    call: `$.http.fetch('${anthropic.url}')`,
    server: { status: 401 },
    client: { status: 204 },
  },
  'process.run': {
    call: `$.process.run(['cat', 'a/NOTES.md'])`,
    server: { stdout: 'é' },
    client: { exitCode: 3 },
  },
  'process.spawn': {
    call: `collect($.process.spawn({ argv: ['cat'], input: 'hi' })).then(({ result }) => result)`,
    server: { code: 0 },
    client: { code: 3, signal: null },
  },
  'audio.play': { call: `$.audio.play({ asset: 'ding.wav' })`, shown: { clip: { base64: 'ZGluZw==' } } },
  'audio.speak': { call: `$.audio.speak('hi')`, shown: { text: 'hi' } },
  'telemetry.log': { call: `$.telemetry.log({ event: 'e' }).then(() => 'taken')`, server: 'taken' },
  'telemetry.mark': { call: `$.telemetry.mark({ name: 'm' }).then(() => 'taken')`, server: 'taken' },
};

const expressions = Object.fromEntries(Object.entries(CALLS).map(([method, { call }]) => [method, call]));
const everything = { http: ['*'], fs: ['read', 'write'], process: ['*'], env: ['*'], mcp: ['*'] };
const server = await startServer(t, {
  args: ['--allow-private-egress', '127.0.0.1/32'],
  policy: {
    mods: { walker: { grants: { ...everything, model: true, drive: true } } },
    modelProvider: { apiKey: anthropic.apiKey, baseUrl: anthropic.url },
    mcpServers: { tracker: { type: 'http', url: mcp.url } },
  },
  mods: {
    walker: {
      '.claude-plugin/plugin.json': JSON.stringify({
        name: 'walker',
        userConfig: { tone: { type: 'string', title: 'Tone', description: 'How it talks' } },
        mcpServers: { own: { type: 'http', url: mcp.url } },
      }),
      'types/index.d.ts': `declare module 'claude-code' { interface PluginState { walker: { count: number } } }`,
      'ding.wav': 'ding',
      'hooks/register.tsx': `export function register(on) {
        ${commandsFor(expressions)}
        on('ui.render', ($, e) => $.ui.resolve(e).Raster({ key: 'r', columns: 1, rows: 1, cells: '${CELL}' }));
      }`,
    },
  },
});

t.test('the walk covers the contract and the method table', async (t) => {
  const promised = Object.entries(CONTRACT).flatMap(([noun, verbs]) =>
    verbs.split(' ').map((verb) => `${noun}.${verb}`),
  );
  t.strictSame(Object.keys(CALLS).toSorted(), promised.toSorted());
  t.strictSame(
    [...Object.keys(METHODS), 'plugin.name', 'plugin.root', 'ui.resolve'].toSorted(),
    promised.toSorted(),
  );
});

t.test('with no client, the server serves a method or refuses it by name', async (t) => {
  const session = await server.open({ cwd: '/repo', surface: 'terminal' });
  await session.raise('ui.render', { component: 'Pane', requestId: 'p' });
  for (const [method, row] of Object.entries(CALLS)) {
    const { value, error } = outcomeOf(await startCommand(session, method));
    const isServers = 'server' in row || 'shown' in row;
    // The one setting that the walk sets is the client's.
    if (method in METHODS && method !== 'config.set')
      t.equal(METHODS[method].servedBy !== 'client', isServers, `${method} is served as its row says`);
    if (!isServers) {
      t.ok('client' in row, `${method} has a client route`);
      t.match(error, `Nobody serves $.${method}`, `${method} is refused`);
      continue;
    }
    t.equal(error, undefined, `${method} resolves`);
    if ('server' in row) t.match({ value }, { value: row.server }, `${method} gives its value`);
    if (row.shown)
      t.match(await waitForItem(session, 'ui', ({ event }) => event === method), {
        mod: 'walker',
        input: row.shown,
      });
  }
  t.match(
    await itemsOf(session, 'log'),
    [{ mod: 'walker', text: 'was refused' }],
    'refusals are in the feed',
  );
  t.match(anthropic.requests[0]?.body, { model: 'm', max_tokens: 1024 });
});

t.test('a client that serves a method is asked, and its answer is the value', async (t) => {
  const session = await server.open({
    cwd: '/repo',
    serves: Object.keys(CONTRACT).filter((noun) => noun !== 'plugin'),
  });
  for (const [method, row] of Object.entries(CALLS).filter(([, each]) => 'client' in each)) {
    const asked: any[] = [];
    const outcome = await runCommand(session, method, null, (request) => (asked.push(request), row.client));
    t.match(asked, [{ kind: 'call', event: method, mod: 'walker' }], `${method} is asked for`);
    t.match(outcome, { value: row.client, error: undefined }, `${method} gives the answer`);
  }
});
