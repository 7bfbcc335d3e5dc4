// Code given to Python, Node and the like is not parsed. These patterns find the plain ways to delete or to shell out.
import { HOME } from './paths';
import { checkDeletion } from './rules';
import { subshell } from './shell';
import type { Shell } from './shell';

const STRING = String.raw`(?<quote>['"])(?<text>[^\n]{0,500}?)\k<quote>`;
const SHELLING = new RegExp(
  String.raw`\b(?:system|popen|exec|execSync|shell_exec|do shell script|subprocess\.\w{1,20})[( ] ?(?:${STRING}|\[(?<list>[^\]\n]{0,500})\])`,
  'g',
);
const DELETING = new RegExp(
  String.raw`\b(?:rmtree|remove_tree|rm_rf?|rmSync|rmdirSync|fs\.rm|removeSync)[( ] ?(?:${STRING} ?[,);\n]|(?<code>[^\n,;]{1,60}))`,
  'g',
);
const HOME_IN_CODE =
  /^(str\()?[\w.'"()]*(\.home(dir)?(\(\))?|expanduser\(['"]~\/?['"]\)|env\.HOME|(environ|ENV)[[{]['"]?HOME['"]?[\]}])\)*$/;

/** Whether the match is in a comment, or in a string that its line opened. */
function isMention(code: string, index: number): boolean {
  const line = code
    .slice(Math.max(0, index - 200), index)
    .split('\n')
    .at(-1)!;
  return /['"`]|^\s*(#|\/\/)/.test(line.replace(/'[^']*'|"[^"]*"/g, ''));
}

export function checkCode(code: string, shell: Shell): void {
  for (const { 0: call, groups = {}, index } of code.matchAll(SHELLING)) {
    const script = groups.text ?? groups.list!.replaceAll(',', ' ');
    // A string that is joined to another is only the start of a command.
    const isWhole = !/^ ?[+%.]/.test(code.slice(index + call.length, index + call.length + 2));
    if (isWhole && !isMention(code, index)) shell.check.bash(script, subshell(shell));
  }
  for (const { groups = {}, index } of code.matchAll(DELETING)) {
    const text = groups.text ?? (HOME_IN_CODE.test(groups.code!) ? HOME : '');
    if (!isMention(code, index)) checkDeletion([{ text }], shell.cwd);
  }
}
