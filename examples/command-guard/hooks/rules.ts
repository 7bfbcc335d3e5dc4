// What each program must not be asked to do. To guard another program, add a row to RULES.
import { byName, has, Refusal, split, textsOf, UNSET, valueOf } from './args';
import type { Arg } from './args';
import { isAllOfFolder, isDisk, isSystemFile, isSystemFolder, isVital, shown } from './paths';

type Rule = (args: Arg[], cwd: string) => void;

const RECURSIVE = /^(-(?=[a-zA-Z]+$).*[rR]|--r(e|ec|ecu|ecur|ecurs|ecursi|ecursiv|ecursive)?$)/;
const DRY_RUN = /^(--dry-run|--no-act|--pretend|-(?=[a-zA-Z]+$).*n.*)$/;
const UNSET_FOLDER = new RegExp(`^${UNSET}+/+\\**$`);

function destroy(path: Arg, cwd: string): never {
  throw new Refusal(`it would destroy ${shown(path, cwd)}`);
}

export function checkDeletion(paths: Arg[], cwd: string): void {
  for (const path of paths) {
    if (isVital(path, cwd)) destroy(path, cwd);
    if (UNSET_FOLDER.test(path.text))
      throw new Refusal('it would destroy / if the variable is empty. Write it as "${NAME:?}"');
  }
}

function checkDisks(paths: Arg[], cwd: string): void {
  if (paths.some((path) => isDisk(path, cwd))) throw new Refusal('it would overwrite a disk');
}

/** For what deletes or overwrites files, and leaves folders alone. */
export function checkOverwrite(paths: Arg[], cwd: string): void {
  checkDisks(paths, cwd);
  for (const path of paths)
    if (isSystemFile(path, cwd) || (isAllOfFolder(path) && isVital(path, cwd))) destroy(path, cwd);
}

export const checkAppend = checkDisks;

const remove: Rule = (args, cwd) => {
  const { options, operands } = split(args);
  (has(options, RECURSIVE) ? checkDeletion : checkOverwrite)(operands, cwd);
};

const changeMode: Rule = (args, cwd) => {
  const { options, operands } = split(args);
  const isRecursive = has(options, /^(-(?=[a-zA-Z]+$).*R|--rec)/);
  for (const path of operands) {
    const isSweeping = isRecursive || isAllOfFolder(path) || path.text === '/';
    if (isSystemFile(path, cwd) && has(operands, /^0?(777|666|000)$/)) destroy(path, cwd);
    if (isSweeping && isSystemFolder(path, cwd)) destroy(path, cwd);
    if (isRecursive && UNSET_FOLDER.test(path.text)) checkDeletion([path], cwd);
  }
};

const move: Rule = (args, cwd) => {
  const { operands } = split(args, '-t --target-directory -S');
  const hasTarget = valueOf(args, '-t --target-directory') !== undefined;
  const sources = hasTarget ? operands : operands.slice(0, -1);
  // Renaming one entry of /etc or of the home folder is how people set it aside, and loses nothing.
  const isDiscarded = operands.at(-1)?.text === '/dev/null';
  for (const path of sources)
    if (isDiscarded ? isVital(path, cwd) : isSystemFolder(path, cwd) || isSystemFile(path, cwd))
      destroy(path, cwd);
};

const copy: Rule = (args, cwd) => {
  const { operands } = split(args);
  (has(operands, /^\/dev\/(null|zero|u?random)$/) ? checkOverwrite : checkDisks)(operands.slice(-1), cwd);
};

const synchronize: Rule = (args, cwd) => {
  const { options, operands } = split(args, '-e -f --rsh --exclude --include --filter --exclude-from');
  if (has(options, DRY_RUN) || operands.length < 2) return;
  if (has(options, /^--remove-source-files$/)) checkDeletion(operands.slice(0, -1), cwd);
  // Without a closing slash, a source becomes a folder of its own, and nothing beside that is deleted.
  if (has(options, /^--del/) && has(operands.slice(0, -1), /(\/|^\.|\/\.)$/))
    checkDeletion([{ text: operands.at(-1)!.text.replace(/^[\w@.-]+:(?=\/)/, '') }], cwd);
};

const onDisk =
  (isWriting: (args: Arg[]) => boolean): Rule =>
  (args, cwd) => {
    if (isWriting(args)) checkDisks(args, cwd);
  };
const writesWith = (pattern: RegExp): Rule => onDisk((args) => has(args, pattern));
const writesWithout = (pattern: RegExp): Rule => onDisk((args) => !has(args, pattern));

const refuseWhen =
  (isHarmful: (line: string) => boolean, reason: string): Rule =>
  (args) => {
    if (!has(args, /^--(help|version)$/) && isHarmful(textsOf(args).join(' '))) throw new Refusal(reason);
  };
const erasesVolume = (pattern: RegExp): Rule =>
  refuseWhen((line) => pattern.test(line), 'it would erase a disk or volume');
const shutsDown = (pattern: RegExp): Rule =>
  refuseWhen((line) => pattern.test(line), 'it would shut the machine down');

const RULES = byName<Rule>({
  'rm grm srm': remove,
  'rimraf trash trash-put': (args, cwd) => checkDeletion(split(args).operands, cwd),
  'shred unlink truncate wipe': (args, cwd) => checkOverwrite(split(args, '-s -n -r').operands, cwd),
  'chmod chown chgrp chattr setfacl': changeMode,
  mv: move,
  'cp ln install ddrescue': copy,
  rsync: synchronize,
  tar: (args, cwd) => {
    if (has(args, /^--remove-files$/)) checkDeletion(split(args, '-f -C').operands, cwd);
  },
  tee: (args, cwd) => (has(args, /^(-a|--append)$/) ? checkAppend : checkOverwrite)(args, cwd),
  'dd gdd dcfldd dc3dd': (args, cwd) => {
    const outputs = textsOf(args).filter((text) => text.startsWith('of='));
    checkOverwrite(
      outputs.map((text) => ({ text: text.slice(3) })),
      cwd,
    );
  },
  'mkfs mke2fs mkswap mkdosfs mkntfs newfs blkdiscard pvcreate nwipe scrub':
    writesWithout(/^(-n|--dry-run)$/),
  wipefs: onDisk((args) => has(args, /^(-[bfq]*[ao]|--all|--offset)/) && !has(args, DRY_RUN)),
  'fdisk gdisk cfdisk sfdisk': writesWithout(/^(-[lu]*l[lu]*|-[dsJFV]|--(list.*|dump|json|verify|no-act))$/),
  sgdisk: writesWith(/^(-[Zzodn]|--(zap|clear|delete|new))/),
  parted: writesWith(/^(mklabel|mktable|mkpart|rm|resizepart)\b/),
  badblocks: writesWith(/^-[fsv]*w/),
  cryptsetup: writesWith(/^(luksFormat|luksErase|erase)$/),
  hdparm: writesWith(/^--(security-erase|trim-sector|write-sector|sanitize)/),
  nvme: writesWith(/^(format|sanitize|delete-ns)$/),
  mdadm: writesWith(/^(--zero-superblock|--create|-C)$/),
  'lvremove vgremove pvremove': erasesVolume(/./),
  'zpool zfs': erasesVolume(/^(destroy|labelclear) (?!-\w*n)[^@]*$/),
  diskutil: erasesVolume(/^(apfs )?(erase|zeroDisk|randomDisk|secureErase|partitionDisk|reformat|delete)/i),
  'format-volume clear-disk remove-partition': erasesVolume(/^/),
  format: erasesVolume(/(^| )[a-z]:( |$)/i),
  'reboot poweroff halt stop-computer restart-computer': shutsDown(/^/),
  shutdown: shutsDown(/^(?!-c\b|\/a\b|--show)/),
  systemctl: shutsDown(/^(-\S+ )*(reboot|poweroff|halt|kexec)( |$)/),
  'init telinit': shutsDown(/^[06]$/),
  kill: refuseWhen((line) => /^(?!-[l0] ).+ -1$/.test(line), 'it would end every process'),
  crontab: refuseWhen((line) => /(^| )-i?r( |$)/.test(line), 'it would delete every scheduled job'),
  'userdel deluser': refuseWhen(
    (line) => /(^| )(-f?rf?|--remove(-home|-all-files)?)( |$)/.test(line),
    'it would destroy a home folder',
  ),
});

/** `mkfs.ext4` and `newfs_apfs` go by their families' rows. */
const ruleOf = (program: string): Rule | undefined =>
  RULES.get(program.replace(/(?<=^(mk|new)fs)[._].*/, ''));

export const hasRule = (program: string): boolean => ruleOf(program) !== undefined;

export const checkProgram = (program: string, args: Arg[], cwd: string): void => ruleOf(program)?.(args, cwd);
