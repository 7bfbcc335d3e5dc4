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
      description: 'The agent may not edit a file with this name',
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

export const register: Register = (on, options) => {
  on('tool.call', { tool: ['Edit', 'Write'] }, ($, e, next) => {
    const name = e.file_path.split(/[\\/]/).at(-1);
    if (name !== options.protectedName) return next(e);
    $.ui.toast('Stopped an edit of ' + name);
    return { deny: name + ' is protected. Ask the user to change it.' };
  }).catch(($, e, next) => {
    // A hook that fails is skipped, so a guard needs a handler that refuses.
    return next.called ? next(e) : { deny: 'The edit could not be checked.' };
  });
};
`;

const TESTS = `import { expect, test } from 'claude-code/testing';

const write = (file_path: string) => ({ tool: 'Write', file_path, content: '' }) as const;

test('refuses to write the protected file', async ($) => {
  const { deny } = await $.tool.call(write('/repo/.env'));
  expect(deny).toContain('.env is protected');
});

test('lets other files through', async ($, on) => {
  // A test's own hooks stand in for the agent, beneath the mod.
  on('tool.call', () => ({ result: 'written' }));
  expect(await $.tool.call(write('/repo/notes.md'))).toMatchObject({ result: 'written' });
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
