// Which settings hooks an event fires: their `matcher`, and their `if`.
import { absolutePath } from '../../../policy/paths.ts';
import type { SettingsHook } from '../../../policy/plugin-parts.ts';
import { asData, type Data } from '../../../policy/shapes.ts';

/** The field of its input that each event's matcher is held against. Other events take no matcher. */
const MATCHED_FIELDS: [events: RegExp, field: string][] = [
  [/^(P\w+ToolUse\w*|Permission\w+)$/, 'tool_name'],
  [/^(SessionStart|ConfigChange|DirectoryAdded)$/, 'source'],
  [/^SessionEnd$/, 'reason'],
  [/Compact$/, 'trigger'],
  [/^Notification$/, 'notification_type'],
  [/^Subagent/, 'agent_type'],
  [/^StopFailure$/, 'error'],
  [/^InstructionsLoaded$/, 'load_reason'],
  [/^UserPromptExpansion$/, 'command_name'],
  [/ModelSwitch$/, 'to_model'],
];

const FORMER_NAMES: Record<string, string> = { Task: 'Agent' };
const TOOL_FAMILIES: Record<string, string[]> = { Edit: ['Edit', 'Write', 'NotebookEdit'] };

/** A matcher of plain names is a list of them. Any other is a regular expression. */
function matches(matcher: string, value: string): boolean {
  if (/^[\w\s|,-]+$/.test(matcher))
    return matcher.split(/[|,]/).some((name) => [name.trim(), FORMER_NAMES[name.trim()]].includes(value));
  try {
    return new RegExp(matcher).test(value);
  } catch {
    return false;
  }
}

const escaped = (text: string): string => text.replaceAll(/[$()+.?[\\\]^{|}]/g, '\\$&');

const LEADING_WORDS =
  /^(?:\w+=(?:"[^"]*"|'[^']*'|\S)*|[!{]|if|then|else|elif|while|until|do|time|nice|nohup|command|xargs|timeout \S+)\s+/;

/** A guard must not be skipped, so a line fits if any command in it may. */
function fitsCommand(pattern: string, line: string): boolean {
  const source = escaped(pattern)
    .replace(/[: ]\*$/, '(?:\\s.{0,})?')
    .replaceAll('*', '.*');
  const rule = new RegExp(`^${source}$`, 's');
  // A variable or a substitution could stand for an argument, or, as a first word, for the program.
  if (/[$`]/.test(line) && /\s[^*]/.test(pattern)) return true;
  return [line, ...line.replaceAll('\\\n', '').split(/[\n;&|()`]/)].some((piece) => {
    let command = piece.trim().replaceAll(/\s+/g, ' ');
    while (!rule.test(command) && LEADING_WORDS.test(command)) command = command.replace(LEADING_WORDS, '');
    const unquoted = command.replaceAll(/["'\\]/g, '');
    return /^\S*\$/.test(unquoted) || rule.test(command) || rule.test(unquoted);
  });
}

/** As in a .gitignore: a pattern with no slash fits at any depth, and a folder stands for all beneath it. */
function fitsPath(pattern: string, path: string, cwd: string, home: string): boolean {
  const anchored = pattern.startsWith('//')
    ? pattern.slice(1)
    : pattern.startsWith('~/')
      ? home + pattern.slice(1)
      : `${cwd}/${pattern.includes('/') ? '' : '**/'}${pattern}`;
  const source = escaped(absolutePath('/', anchored)).replaceAll(/\*\*\/?|\*/g, (stars) =>
    stars === '*' ? '[^/]*' : stars === '**' ? '.*' : '(?:.*/)?',
  );
  return new RegExp(`^${source}(?:/|$)`).test(absolutePath(cwd, path));
}

/** `rule` is written as a permission rule is, such as `Bash(git *)`. One that cannot be judged here fits. */
function fitsRule(rule: string, input: Data, home: string): boolean {
  const [, name = rule, pattern = '*'] = /^([^(]+)\((.*)\)$/s.exec(rule.trim()) ?? [];
  const tool = input.tool_name;
  if (typeof tool !== 'string') return false;
  const isTool = (TOOL_FAMILIES[name] ?? [FORMER_NAMES[name] ?? name]).includes(tool);
  if (!isTool && !(name.startsWith('mcp__') && tool.startsWith(name.replace(/(__)?\*$/, '') + '__')))
    return false;
  const { command, file_path, notebook_path } = asData(input.tool_input);
  const path = file_path ?? notebook_path;
  if (pattern === '*' || pattern === '') return true;
  if (typeof command === 'string') return fitsCommand(pattern, command);
  return typeof path !== 'string' || fitsPath(pattern, path, String(input.cwd), home);
}

export function isFired({ event, matcher = '', if: rule }: SettingsHook, input: Data, home: string): boolean {
  if (event !== input.hook_event_name) return false;
  const value = input[MATCHED_FIELDS.find(([events]) => events.test(event))?.[1] ?? ''];
  if (typeof value === 'string' && !['', '*'].includes(matcher) && !matches(matcher, value)) return false;
  return typeof rule !== 'string' || fitsRule(rule, input, home);
}
