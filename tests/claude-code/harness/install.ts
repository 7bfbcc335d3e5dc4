// The pinned npm build of Claude Code, in an ignored folder. It is a test subject, and is never shipped.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/server.ts';

export const VERSION = '2.1.358';

const HOME = join(ROOT, '.claude-code');
const BUILD = `@anthropic-ai/claude-code-${process.platform}-${process.arch}`;

/** Installs it if need be. The folder appears whole, by a rename, so test files may race for it. */
export function claudeBinary() {
  const folder = join(HOME, VERSION);
  if (!existsSync(folder)) {
    mkdirSync(HOME, { recursive: true });
    const draft = mkdtempSync(join(HOME, 'draft-'));
    try {
      const quietly = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
      execFileSync('npm', ['install', ...quietly, '--prefix', draft, `${BUILD}@${VERSION}`], {
        stdio: ['ignore', 2, 2],
      });
      renameSync(draft, folder);
    } catch (error) {
      if (!existsSync(folder)) throw error;
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
  }
  return join(folder, 'node_modules', BUILD, 'claude');
}
