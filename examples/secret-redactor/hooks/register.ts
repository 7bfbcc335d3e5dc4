import type { Register } from 'claude-code';
import { scrub } from './secrets';

const WITHHELD = 'secret-redactor could not check this result, so it was withheld.';

export const register: Register = (on) => {
  on('tool.call', async ($, e, next) => {
    const outcome = await next(e);
    const clean = scrub(outcome);
    if (JSON.stringify(clean) === JSON.stringify(outcome)) return outcome;
    if (clean.deny !== undefined) return clean;
    // Claude Code takes no changed result for a failed call. A denial reaches the model as an error too.
    if (clean.isError) {
      const said = clean.text ?? clean.result;
      return { deny: typeof said === 'string' ? said : JSON.stringify(said) };
    }
    // `ref` stands for the original messages, so it must go.
    const { ref: _original, ...changed } = clean;
    return changed;
  }).catch(() => ({ deny: WITHHELD }));

  // The row is what the model reads, and may hold text that the result did not.
  on('session.append', { door: 'tool-result' }, ($, e, next) =>
    next({ ...e, message: { ...e.message, content: scrub(e.message.content) } }),
  ).catch(($, e, next) => {
    // A row cannot be refused, only blanked.
    const content = e.message.content.map((block) =>
      block.type === 'tool_result' ? { ...block, content: WITHHELD } : { type: 'text', text: WITHHELD },
    );
    return next({ ...e, message: { ...e.message, content } });
  });
};
