// The files that `modhost init` writes.

const asJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const MANIFEST = {
  version: '0.1.0',
  description: 'Keeps the agent from editing protected files.',
  author: { name: 'Your name' },
  userConfig: {
    protectedName: {
      type: 'string',
      title: 'Protected file',
      description: 'The agent may not edit a file with this name, or a variant such as .env.local',
      default: '.env',
    },
  },
};

// The declarations are Claude Code's own, which it writes beside a mod that it loads.
const TSCONFIG = {
  compilerOptions: {
    target: 'es2023',
    lib: ['es2023'],
    module: 'esnext',
    moduleResolution: 'bundler',
    types: [],
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    verbatimModuleSyntax: true,
    jsx: 'react',
    jsxFactory: 'h',
    jsxFragmentFactory: 'Fragment',
  },
  include: ['.claude-plugin/types', 'hooks', 'tests', 'types'],
};

const HOOKS = String.raw`import type { Register } from 'claude-code';

/** Files such as .env.example, which hold no real values. */
const TEMPLATE = /\.(example|sample|template|dist)$/;

/** The name itself, or a variant such as .env.local or prod.env. macOS and Windows ignore case. */
function isProtected(fileName: string, protectedName: string): boolean {
  const name = fileName.toLowerCase();
  const base = protectedName.toLowerCase();
  if (name === base || (base.startsWith('.') && name.endsWith(base))) return true;
  // Windows reads ".env " and ".env:stream" as .env.
  return name.startsWith(base) && /^[-._~: ]/.test(name.slice(base.length)) && !TEMPLATE.test(name);
}

export const register: Register = (on, options) => {
  on('tool.call', { tool: ['Edit', 'Write'] }, ($, e, next) => {
    const name = e.file_path.split(/[\\/]/).findLast((step) => step !== '' && step !== '.') ?? '';
    if (!isProtected(name, String(options.protectedName))) return next(e);
    $.ui.toast('Stopped an edit of ' + name);
    return { deny: name + ' is protected. Ask the user to change it.' };
  }).catch(($, e, next) => {
    // Claude Code skips a hook that fails, so a guard needs a handler that refuses.
    return next.called ? next(e) : { deny: 'The edit could not be checked.' };
  });
};
`;

const TESTS = `import { expect, test } from 'claude-code/testing';

const write = (file_path: string) => ({ tool: 'Write', file_path, content: '' }) as const;

test('refuses to write the protected file and its variants', async ($) => {
  for (const name of ['.env', '.ENV', '.env.local', '.env.production.local', 'prod.env']) {
    const { deny } = await $.tool.call(write('/repo/' + name));
    expect(deny).toContain(name + ' is protected');
  }
});

test('lets other files through', async ($, on) => {
  // A test's own hooks stand in for the agent, beneath the mod.
  on('tool.call', () => ({ result: 'written' }));
  for (const name of ['notes.md', '.env.example', '.environment', 'env.ts']) {
    expect(await $.tool.call(write('/repo/' + name))).toMatchObject({ result: 'written' });
  }
});

test('protects the file that the option names', { options: { protectedName: 'id_rsa' } }, async ($) => {
  const { deny } = await $.tool.call(write('/keys/id_rsa'));
  expect(deny).toContain('id_rsa is protected');
});
`;

export const starterMod = (name: string): Record<string, string> => ({
  '.claude-plugin/plugin.json': asJson({ name, ...MANIFEST }),
  '.gitignore': '.claude-plugin/types/\n',
  'hooks/hooks.json': asJson({ modules: ['./register.ts'] }),
  'hooks/register.ts': HOOKS,
  'tests/register.test.ts': TESTS,
  'tsconfig.json': asJson(TSCONFIG),
});
