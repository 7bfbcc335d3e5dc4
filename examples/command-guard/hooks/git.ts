// A forced push gets a lease, so that it stops at commits it has not seen. One that cannot be given a lease is refused.
import { afterOptions, has, joined, Refusal, split, textsOf, UNKNOWN, valueOf } from './args';
import type { Arg } from './args';
import { resolve } from './paths';
import { checkDeletion } from './rules';
import { subshell } from './shell';
import type { Shell } from './shell';

const MAIN_BRANCH = /^(refs\/heads\/)?(main|master|trunk|develop|production)$/;
const UNSEEN = 'it would overwrite commits that it has not seen';

function leased(flag: string): string | undefined {
  if (/^(--force|-f+)$/.test(flag)) return '--force-with-lease';
  return /^-[46dfnquv]+$/.test(flag) && flag.includes('f')
    ? `${flag.replaceAll('f', '')} --force-with-lease`
    : undefined;
}

function push(args: Arg[], { check }: Shell): void {
  const { options, operands } = split(args, '-o --push-option --repo --receive-pack --exec');
  const isDryRun = has(options, /^(--dry-run|-[46dfquv]*n[46dfquv]*)$/);
  for (const { text: flag, span } of options) {
    const text = leased(flag);
    if (text && span) check.edits.set(span[0], { end: span[1], text });
    else if (text && !isDryRun) throw new Refusal(`${UNSEEN}. Use --force-with-lease instead of ${flag}`);
  }
  if (isDryRun) return;
  if (has(operands, /^\+./))
    throw new Refusal(`${UNSEEN}. Use --force-with-lease instead of a + before the branch`);
  if (has(options, /^--mirror$/))
    throw new Refusal('it would overwrite or delete every branch of the remote');
  const isDeleting = has(options, /^(--delete|-[fquv]*d[fquv]*)$/);
  for (const refspec of textsOf(operands.slice(1))) {
    const branch = refspec.replace(/^:/, '');
    if ((isDeleting || branch !== refspec) && MAIN_BRANCH.test(branch))
      throw new Refusal(`it would delete the remote's ${branch}`);
  }
}

export function git(args: Arg[], shell: Shell): string {
  const command = afterOptions(args, '-c -C --git-dir --work-tree --namespace --config-env');
  const own = args.slice(0, args.length - command.length);
  const [verb, ...rest] = command;
  const cwd = resolve(valueOf(own, '-C') ?? '.', shell.cwd);
  const script = (text = ''): string => shell.check.bash(text, subshell(shell, cwd));

  const alias = textsOf(own).find((text) => text.startsWith(`alias.${verb?.text}=`));
  if (alias) script(`${alias.replace(/^[^=]*=/, 'git ').replace(/^git !/, '')} ${joined(rest)}`);
  if (verb?.text === 'push') push(rest, shell);
  if (verb?.text === 'rebase') script(valueOf(rest, '-x --exec'));
  if (verb?.text === 'submodule' || verb?.text === 'bisect') {
    const [action, ...words] = afterOptions(rest);
    if (action?.text === 'foreach' || action?.text === 'run') script(joined(afterOptions(words)));
  }
  if (verb?.text === 'clean' && has(rest, /^(-\w*f|--force)/) && !has(rest, /^(-\w*n|--dry-run)/)) {
    const { operands } = split(rest, '-e --exclude');
    checkDeletion(operands.length > 0 ? operands : [{ text: '.' }], cwd);
  }
  return `${UNKNOWN}\n`;
}
