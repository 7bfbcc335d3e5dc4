// The places that the guard protects.
import { UNKNOWN, UNSET } from './args';
import type { Arg } from './args';

/** The home folder. Its real name is not known, and does not matter. */
export const HOME = '/home/~';

const under = (parent: string, names: string): string[] =>
  names.split(' ').map((name) => `${parent}/${name}`);
const stepsOf = (path: string): string[] => path.split('/').filter(Boolean);
const table = (...paths: string[][]): string[][] => paths.flat().map((path) => stepsOf(path.toLowerCase()));

// In these lists `*` is any one name.
const SYSTEM = table(
  ['/', HOME, '/Program Files', '/Program Files (x86)'],
  under(
    '',
    'bin boot dev etc home lib lib32 lib64 media mnt nix opt proc root run sbin snap srv sys usr var',
  ),
  under('', 'Applications Library System System/* Volumes private ProgramData Windows'),
  under('/usr', 'bin include lib lib32 lib64 libexec sbin share'),
  ['/var/lib', '/Windows/System32', '/Windows/SysWOW64'],
);
const DATA = table(
  under('', 'boot/* data etc/* lib/* lib64/* nix/store Volumes/*'),
  under('/usr', 'local local/bin local/lib lib/*'),
  under('/var', 'backups db log mail spool www'),
  under('/var/lib', 'docker dpkg etcd mongodb mysql pacman postgresql redis rpm'),
  under('/var/lib', 'docker/volumes postgresql/* postgresql/*/main'),
  under(HOME, '.aws .config .gnupg .kube .local .local/share .ssh AppData Library OneDrive'),
  under(HOME, 'Desktop Documents Downloads Movies Music Pictures Videos'),
);
const FILES = table(
  under('/etc', 'fstab group gshadow hosts passwd shadow sudoers'),
  under(`${HOME}/.ssh`, 'id_ecdsa id_ed25519 id_rsa'),
  under('', 'bin/* boot/* sbin/* usr/bin/* usr/sbin/* proc/sysrq-trigger dev/mem dev/kmem'),
);

const DISK =
  /^\/dev\/((s|h|v|xv)d[a-z*?[\uE000]|nvme|mmcblk|r?disk|md[\d/]|dm-|mapper\/|mtd|root$|(vg[^/]*|[^/]*vg)\/|\*)/;

/** The absolute path, or one that starts with UNKNOWN where the folder is not known. */
export function resolve(path: string, cwd: string): string {
  const isAnchored = ['/', UNKNOWN, UNSET].some((start) => path.startsWith(start));
  const [anchor = '', ...rest] = (isAnchored ? path : `${cwd}/${path}`).split('/');
  const steps: string[] = [];
  for (const step of rest) {
    if (step === '..') steps.pop();
    else if (step !== '' && step !== '.') steps.push(step);
  }
  return [anchor, ...steps].join('/') || '/';
}

/** A Windows path in the form that the lists use, where each drive is the root. */
export const fromWindows = (path: string): string =>
  path.replaceAll('\\', '/').replace(/^(\/\/\?\/)?[a-z]:(\/|$)/i, '/');

const ALIASES: [RegExp, string][] = [
  [/^\/((mnt|cygdrive)\/)?[c-e](\/|$)/, '/'],
  [/^\/private(?=\/(etc|var)\b)/, ''],
  [/^\/users(?=\/|$)/, '/home'],
  [/^\/(home\/[^/]+|root)(?=\/|$)/, HOME],
];

function matcherOf(step: string, isGlob: boolean): (name: string) => boolean {
  if (!isGlob || !/[*?[]/.test(step) || step.length > 64) return (name) => name === step;
  const source = step.replace(/\*+|\[[!^]?[\w.-]+\]|\W/g, (token) => {
    if (token.startsWith('*')) return '.*';
    if (token.length > 1) return '[^.]';
    return token === '?' ? '.' : `\\${token}`;
  });
  const pattern = new RegExp(`^${source}$`);
  return (name) => pattern.test(name) && name.startsWith('.') === step.startsWith('.');
}

const EVERYTHING = /^(\*+|\*\.\*|\.\*|\.\[[!^]\.\]\*|\.\?\?\*)$/;

/** Whether a path is in the list, or is all that a folder in the list holds. */
function isIn(list: string[][], { text, isGlob = false }: Arg, cwd: string): boolean {
  const path = resolve(text, cwd).toLowerCase();
  if (text === '' || !path.startsWith('/')) return false;
  const steps = stepsOf(ALIASES.reduce((path, [alias, real]) => path.replace(alias, real), path));
  if (isGlob) while (EVERYTHING.test(steps.at(-1) ?? '')) steps.pop();
  const candidates = list.filter(({ length }) => length === steps.length);
  if (candidates.length === 0) return false;
  const matchers = steps.map((step) => matcherOf(step, isGlob));
  return candidates.some((names) => names.every((name, at) => name === '*' || matchers[at]!(name)));
}

/** The root, a home or a system folder: a change of owner or mode breaks it. */
export const isSystemFolder = (path: Arg, cwd: string): boolean => isIn(SYSTEM, path, cwd);

export const isSystemFile = (path: Arg, cwd: string): boolean => isIn(FILES, path, cwd);

/** What must not be deleted. */
export const isVital = (path: Arg, cwd: string): boolean =>
  [SYSTEM, DATA, FILES].some((list) => isIn(list, path, cwd));

export const isAllOfFolder = ({ text, isGlob }: Arg): boolean =>
  isGlob === true && EVERYTHING.test(text.slice(text.lastIndexOf('/') + 1));

export const isDisk = ({ text }: Arg, cwd: string): boolean =>
  DISK.test(resolve(text, cwd)) || /^\\\\\.\\PhysicalDrive/i.test(text);

/** A path as a refusal shows it. */
export const shown = ({ text }: Arg, cwd: string): string =>
  resolve(text, cwd)
    .replace(HOME, '~')
    .replace(/[\uE000\uE001]/g, '…')
    .slice(0, 200);
