import type { Register } from 'claude-code';
import { verdictOn } from './verdict';

const SHELL_TOOL = /^(Bash|Monitor|PowerShell|mcp__.*(bash|shell|terminal|command|process|exec).*)$/i;
/** Commands whose verdict can depend on the folder that they start in. */
const MAY_SWEEP = /\b(rm|ri|rd|rmdir|del|remove-item|rimraf|find|mv|rsync|chmod|chown|clean)\b/i;

export const register: Register = (on) => {
  on('tool.call', { tool: SHELL_TOOL }, async ($, e, next) => {
    const { command } = e as { command?: unknown };
    // Monitor can watch a socket instead, and an MCP tool may name its input differently.
    if (command === undefined || (e.tool.startsWith('mcp__') && typeof command !== 'string')) return next(e);
    if (typeof command !== 'string') throw new TypeError('The command is not a string.');

    const cwd = MAY_SWEEP.test(command) ? await $.session.cwd().catch(() => undefined) : undefined;
    const verdict = verdictOn(command, /powershell/i.test(e.tool) ? 'powershell' : 'bash', cwd);
    if (verdict.refusal !== undefined)
      return { deny: `command-guard refused this command: ${verdict.refusal}.` };
    return next(verdict.command === command ? e : ({ ...e, command: verdict.command } as typeof e));
  }).catch(($, e, next) =>
    // Claude Code skips a hook that fails, so without this handler the command would run unchecked.
    next.called ? next(e) : { deny: 'command-guard could not check this command, so it did not run.' },
  );
};
