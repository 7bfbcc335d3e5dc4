// The model sees `[hidden]` where a secret is. If it writes that back, the secret is lost.
import { scrubText } from './secrets';
import { HIDDEN } from './values';

/** Tools whose input is a search or a message, and is not written over anything. */
const WRITES_NOTHING =
  /^(Read|Grep|Glob|LSP|WebSearch|ToolSearch|Agent|Task\w*|TodoWrite|AskUserQuestion|ExitPlanMode|Send\w*Message)$/;
const SEARCH = /^(git grep|grep|rg) [^>;&|`$\n]*$/;
/** Fields that say what to look for, or why. */
const NOT_WRITTEN = /^(old_?(string|str|text)|description|pattern|query)$/i;

/** `[hidden]` is also a CSS selector, an Angular binding and an index. */
const isSyntax = (before: string, after: string): boolean =>
  /[\w)\]*&]$|:(not|is|where|has)\($|(querySelector(All)?|closest|matches|locator|find|\$)\(["'`]$/.test(
    before,
  ) ||
  /^(=["']|\s*\{|:{1,2}(not|where|is|before|after)|( ?[,>~+]\s*| )[^{}=;"]{1,80}\{\s*([\w-]+ ?:|$))/.test(
    after,
  );

/** Between words, or in backticks, it may be a sentence about the placeholder. */
const isMention = (before: string, after: string): boolean =>
  (/(^|\s)`$/.test(before) && after.startsWith('`')) ||
  (/[a-z] ["']?$/i.test(before) && /^["']?([.,]|$| +[a-z(]|\r?\n)/i.test(after));

const SAMPLE = 'q7Zp2Lx9Vk4Tb8Rm3Wd6';

/** `value`: it stands where a secret would. `mention`: it is in a sentence, where it may or may not have hidden one. */
export type Use = 'value' | 'mention' | undefined;

function useIn(text: string): Use {
  if (!text.includes(HIDDEN)) return undefined;
  const filled = scrubText(text.replaceAll(HIDDEN, SAMPLE));
  const pieces = text.split(HIDDEN);
  if (filled.split(SAMPLE).length < pieces.length) return 'value';
  let use: Use;
  for (let at = 1; at < pieces.length; at++) {
    const [before, after] = [pieces[at - 1]!.slice(-40), pieces[at]!.slice(0, 120)];
    if (isSyntax(before.replace(/(\\n|\[[\d;]*m)$/, '\n'), after)) continue;
    if (!isMention(before, after)) return 'value';
    use = 'mention';
  }
  return use;
}

function* writtenTexts(value: unknown, name: string): Generator<string> {
  if (NOT_WRITTEN.test(name)) return;
  if (typeof value === 'string' && !(name === 'command' && SEARCH.test(value))) yield value;
  if (typeof value === 'object' && value !== null)
    for (const [key, item] of Object.entries(value)) yield* writtenTexts(item, key);
}

/** How a tool call uses the placeholder. */
export function placeholderIn(call: { tool: string }): Use {
  if (WRITES_NOTHING.test(call.tool)) return undefined;
  const uses = [...writtenTexts(call, '')].map(useIn);
  return uses.includes('value') ? 'value' : uses.find(Boolean);
}
