import type { EngineInterface, Register } from 'claude-code';

const FILES_SHOWN = 40;

type Status = { summary: string; files: string[] } | { problem: string };

/** After a failure, only the command tries again. */
let isWorking = true;

async function statusOf($: EngineInterface): Promise<Status> {
  try {
    // Without optional locks, this never gets in the way of a git command that the agent is running.
    const argv = ['git', '--no-optional-locks', 'status', '--porcelain', '--branch'];
    const { exitCode, stdout, stderr } = await $.process.run(argv, { timeoutMs: 5000 });
    if (exitCode !== 0) return { problem: `git status failed: ${stderr.trim()}` };
    const [header = '', ...files] = stdout.split(/\r?\n/).filter(Boolean);
    const branch = header.slice('## '.length).replace(/\.\.\.\S+/, '');
    return { summary: `${branch}: ${files.length === 0 ? 'clean' : `${files.length} changed`}`, files };
  } catch (error) {
    // A refusal names the missing grant, and how to give it.
    return { problem: `Could not run git. ${(error as Error).message}` };
  }
}

async function refresh($: EngineInterface): Promise<Status> {
  const status = await statusOf($);
  isWorking = 'summary' in status;
  $.ui.status('summary' in status ? status.summary : undefined);
  return status;
}

export const register: Register = (on) => {
  on('session.start', async ($, e, next) => {
    await $.command.register({ name: 'git-status', description: 'Show the branch and its changed files' });
    return next(e);
  });

  on('command.run', { command: 'git-status' }, async ($) => {
    const status = await refresh($);
    if ('problem' in status) return { text: status.problem };
    const more = status.files.length > FILES_SHOWN ? [`and ${status.files.length - FILES_SHOWN} more`] : [];
    return { text: [status.summary, ...status.files.slice(0, FILES_SHOWN), ...more].join('\n') };
  });

  on('turn.complete', async ($, e, next) => {
    if (isWorking && e.agentId === undefined) await refresh($);
    return next(e);
  });
};
