import { constants } from 'node:os';
import { getSystemErrorMap } from 'node:util';
import { ModhostError } from '../../../policy/errors.ts';

export interface Command {
  argv: readonly string[];
  /** Absolute, as seen inside the jail. */
  cwd: string;
  env: Readonly<Record<string, string>>;
}

export type Exit = { code: number | null; signal: string | null };

/**
 * Process 1 of a jail: when it exits, the kernel kills the rest. It reads the command from descriptor 3, so
 * the command's environment reaches no other program and no command line. It also tells apart what
 * bubblewrap's exit code does not: a failed start, an exit, and death by a signal.
 * Perl is part of every Debian system and starts in a few milliseconds.
 */
export const SUPERVISOR = String.raw`
# Whatever started the server may have left it descriptors that every child inherits.
opendir(my $own, '/proc/self/fd') or exit 1;
my @inherited = grep { $_ > 3 } readdir $own;
closedir $own;
require POSIX;
POSIX::close($_) for @inherited;

open(my $server, '+<&=', 3) or exit 1;
sub report { syswrite $server, "@_\n" }
report 'ready';
my ($cwd, $count, @rest) = split /\0/, do { local $/; <$server> }, -1;
defined $count or exit 1;
my @argv = splice @rest, 0, $count;
pipe(my $failures, my $failure) or exit 1;
my $child = fork // exit 1;
if ($child == 0) {
  %ENV = @rest;
  chdir $cwd or syswrite($failure, 'cwd ' . ($! + 0)), exit 1;
  exec { $argv[0] } @argv;
  syswrite $failure, 'exec ' . ($! + 0);
  exit 1;
}
close $failure;
close STDIN;
report(<$failures> // 'started');
1 until wait == $child;
report 'ended', $?;
`;

export function encodeCommand({ argv, cwd, env }: Command): string {
  const badName = Object.keys(env).find((name) => name === '' || name.includes('='));
  if (badName !== undefined) {
    throw new ModhostError('CALL_FAILED', `${JSON.stringify(badName)} cannot name an environment variable.`);
  }
  const fields = [cwd, String(argv.length), ...argv, ...Object.entries(env).flat()];
  if (fields.some((field) => field.includes('\0'))) {
    throw new ModhostError(
      'CALL_FAILED',
      'A command, its folder and its environment cannot hold a NUL character.',
    );
  }
  return fields.join('\0');
}

export function startFailure({ argv, cwd }: Command, step: 'cwd' | 'exec', errno: number): ModhostError {
  const [name, meaning] = getSystemErrorMap().get(-errno) ?? [`error ${errno}`, 'unknown'];
  const where = step === 'cwd' ? ` in ${JSON.stringify(cwd)}` : '';
  return new ModhostError(
    'CALL_FAILED',
    `Cannot start ${JSON.stringify(argv[0])}${where}: ${name} (${meaning}).`,
  );
}

/** Reads a status as wait(2) gives it. */
export function exitOf(status: number): Exit {
  const number = status & 0x7f;
  if (number === 0) return { code: (status >> 8) & 0xff, signal: null };
  const [name = `SIG${number}`] =
    Object.entries(constants.signals).find(([, known]) => known === number) ?? [];
  return { code: null, signal: name };
}
