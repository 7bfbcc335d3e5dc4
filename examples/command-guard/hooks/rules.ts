import { argumentsOf, commandsOf } from './shell';
import type { Word } from './shell';

const VITAL = /^(~|\$HOME|\$\{HOME\}|\/(bin|boot|dev|etc|home|lib|opt|root|sbin|usr|var|Users|System))?$/;
const DISK = /^(of=)?\/dev\/(sd|hd|vd|xvd|nvme|mmcblk|r?disk)/;

/** Whether a path is the root, a home or system folder, or all that is in one. */
function isVital(path: string): boolean {
  const [start = '', ...steps] = path.split('/');
  const folders: string[] = [];
  for (const step of steps) {
    if (step === '..') folders.pop();
    else if (!['', '.', '*'].includes(step)) folders.push(step);
  }
  return path !== '' && VITAL.test([start, ...folders].join('/'));
}

const isRecursive = (arg: string): boolean => arg === '--recursive' || (/^-\w+$/.test(arg) && /r/i.test(arg));

function dangerOf(words: Word[]): string | undefined {
  const given = (program: RegExp): string[] => argumentsOf(words, program)?.map(({ text }) => text) ?? [];

  const sweep = given(/^(rm|chmod|chown)$/);
  if (sweep.some(isRecursive) && sweep.some(isVital)) return `it would destroy ${sweep.find(isVital)}`;
  const disk = [...given(/^(mkfs(\.\w+)?|shred)$/), ...given(/^dd$/).filter((arg) => arg.startsWith('of='))];
  if (disk.some((arg) => DISK.test(arg))) return 'it would overwrite a disk';

  const shell = given(/^(ba|da|z)?sh$/);
  const flag = shell.findIndex((arg) => /^-\w*c$/.test(arg));
  return flag < 0 ? undefined : dangerIn(shell[flag + 1] ?? '');
}

/** Why a script must not run, if it must not. */
export const dangerIn = (script: string): string | undefined =>
  commandsOf(script).map(dangerOf).find(Boolean);

function leased(flag: string): string | undefined {
  if (/^(--force|-f+)$/.test(flag)) return '--force-with-lease';
  return /^-[dfnquv]+$/.test(flag) && flag.includes('f')
    ? `${flag.replaceAll('f', '')} --force-with-lease`
    : undefined;
}

function pushArguments(words: Word[]): Word[] {
  const args = argumentsOf(words, /^git$/) ?? [];
  const verb = args.findIndex(
    ({ text }, at) => !text.startsWith('-') && !/^-[cC]$/.test(args[at - 1]?.text ?? ''),
  );
  return args[verb]?.text === 'push' ? args.slice(verb + 1) : [];
}

/** The script, with each forced push made to stop at commits that it has not seen. */
export function withLeases(script: string): string {
  let rewritten = '';
  let copiedTo = 0;
  for (const { text, start, end } of commandsOf(script).flatMap(pushArguments)) {
    rewritten += script.slice(copiedTo, start) + (leased(text) ?? script.slice(start, end));
    copiedTo = end;
  }
  return rewritten + script.slice(copiedTo);
}
