// `find` is as harmful as its action, applied to all that its tests leave.
import { firstWhere, UNKNOWN } from './args';
import type { Arg } from './args';
import { isSystemFolder } from './paths';
import { checkDeletion } from './rules';
import { spend, subshell } from './shell';
import type { Shell } from './shell';

const BY_NAME = /^-(i?(name|path|wholename|regex|lname)|empty|inum|samefile|xtype)$/;
const BY_AGE_OR_SIZE = /^-([acm](time|min)|newer\w*|size|user|group|perm)$/;

export function find(
  args: Arg[],
  shell: Shell,
  run: (command: Arg[], shell: Shell, stdin: string) => string,
): string {
  const rest = args.slice(firstWhere(args, (text) => !/^-([HLPEXdsx]|O\d)$/.test(text)));
  const end = firstWhere(rest, (text) => /^[-(!]/.test(text));
  const starts = end > 0 && rest.length > 0 ? rest.slice(0, end) : [{ text: '.' }];
  const terms = rest.slice(end);

  let isNamed = false;
  let isFiltered = false;
  let groups = 0;
  // Old or large files are fair game in /var/log, and not in a home or system folder.
  function found(): Arg[] {
    spend(shell, starts.length);
    return starts.map((start) =>
      isNamed || (isFiltered && !isSystemFolder(start, shell.cwd))
        ? { text: UNKNOWN }
        : { text: `${start.text}/*`, isGlob: true },
    );
  }

  for (let at = 0; at < terms.length; at++) {
    const { text } = terms[at]!;
    const isNegated = /^(!|-not)$/.test(terms[at - 1]?.text ?? '');
    groups += Number(text === '(') - Number(text === ')');
    if (BY_NAME.test(text)) isNamed ||= !isNegated && !/^(\*|\*\.\*|\.\*)$/.test(terms[at + 1]?.text ?? '');
    else if (BY_AGE_OR_SIZE.test(text)) isFiltered = true;
    else if (/^-or?$/.test(text) && groups === 0) isNamed = isFiltered = false;
    else if (text === '-delete') checkDeletion(found(), shell.cwd);
    else if (/^-(exec|ok)(dir)?$/.test(text)) {
      const from = at + 1;
      while (at < terms.length && !/^[;+]$/.test(terms[at]!.text)) at++;
      for (const item of found()) {
        const filled = (arg: Arg): Arg =>
          arg.text.includes('{}') ? { ...item, text: arg.text.split('{}').join(item.text) } : arg;
        run(terms.slice(from, at).map(filled), subshell(shell), UNKNOWN);
      }
    }
  }
  return found()
    .map(({ text }) => `${text}\n`)
    .join('');
}
