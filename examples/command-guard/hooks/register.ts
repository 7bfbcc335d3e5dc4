import type { Register } from 'claude-code';
import { dangerIn, withLeases } from './rules';

export const register: Register = (on) => {
  on('tool.call', { tool: 'Bash' }, ($, e, next) => {
    const danger = dangerIn(e.command);
    if (danger) return { deny: `command-guard refused this command: ${danger}.` };
    return next({ ...e, command: withLeases(e.command) });
  }).catch(($, e, next) =>
    // A failed hook is skipped, so without this handler the command would run unchecked.
    next.called ? next(e) : { deny: 'command-guard could not check this command, so it did not run.' },
  );
};
