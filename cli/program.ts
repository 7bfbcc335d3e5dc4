// Each command's code loads only when it runs, so that `validate` does not wait for a server's.
import { Command, Option } from 'commander';
import { TRANSPORTS } from '../clients/claude-code/hook-settings.ts';
import { DEFAULT_ALLOW, UNREACHABLE_CHOICES } from '../clients/claude-code/options.ts';
import packageJson from '../package.json' with { type: 'json' };
import { ModhostError } from '../policy/errors.ts';
import { addAdminCommands } from './admin/index.ts';
import type { AllowFlags } from './allow.ts';
import type { ConnectFlags } from './connect.ts';
import type { DevFlags } from './dev.ts';
import type { LoginFlags } from './login.ts';
import { withNeedFlags } from './need-flags.ts';
import type { RunFlags } from './run.ts';
import {
  databaseSetting,
  dataSetting,
  type ServeFlags,
  serveOptions,
  workspacesSetting,
} from './serve/flags.ts';
import {
  egressSetting,
  forgetEmptySettings,
  pluginDirSetting,
  policySetting,
  setting,
  withSettings,
} from './settings.ts';
import { printable, usageError } from './terminal.ts';
import type { InstallFlags, MoveFlags } from './transfer.ts';
import type { ValidateFlags } from './validate.ts';

const exitingWith =
  <Args extends unknown[]>(command: (...args: Args) => Promise<number>) =>
  async (...args: Args): Promise<void> => {
    try {
      process.exitCode = await command(...args);
    } catch (error) {
      const isExpected = error instanceof ModhostError || (error instanceof Error && 'syscall' in error);
      console.error(isExpected ? `modhost: ${printable(error.message)}` : error);
      process.exitCode = 1;
    }
  };

forgetEmptySettings();

export const program = new Command('modhost')
  .description(packageJson.description)
  .configureOutput({ outputError: (text, write) => write(usageError(text)) })
  .version(packageJson.version);

withSettings(program.command('serve'), serveOptions())
  .description('run the server')
  .action(
    exitingWith(async (flags: ServeFlags) => {
      const config = await (await import('./serve/config.ts')).readConfig(flags);
      return (await import('./serve.ts')).serve(flags, config);
    }),
  );

program
  .command('backup')
  .description('copy a SQLite install, running or not, to a folder that a server can start on')
  .argument('<dir>', 'a new folder')
  .addOption(dataSetting())
  .addOption(workspacesSetting())
  .action(
    exitingWith(async (dir: string, flags: InstallFlags) =>
      (await import('./transfer.ts')).backup(dir, flags),
    ),
  );

program
  .command('move-to-postgres')
  .description('copy a stopped SQLite install to an empty PostgreSQL database')
  .addOption(dataSetting())
  .addOption(workspacesSetting())
  .addOption(databaseSetting().makeOptionMandatory())
  .requiredOption('--to-workspaces <dir>', 'the empty volume that the nodes will share')
  .action(exitingWith(async (flags: MoveFlags) => (await import('./transfer.ts')).move(flags)));

program
  .command('init')
  .description('make a new mod, with tests')
  .argument('<dir>', 'a new or empty folder, which names the mod')
  .action(exitingWith(async (dir: string) => (await import('./init.ts')).init(dir)));

program
  .command('validate')
  .description('check a mod without running it')
  .argument('[dir]', 'the mod', '.')
  .option('--strict', 'fail on warnings too')
  .option('--json', 'print the report as JSON')
  .action(
    exitingWith(async (dir: string, flags: ValidateFlags) =>
      (await import('./validate.ts')).validate(dir, flags),
    ),
  );

program
  .command('test')
  .description("run a mod's tests")
  .argument('[dir]', 'the mod', '.')
  .action(exitingWith(async (dir: string) => (await import('./test.ts')).test(dir)));

program
  .command('dev')
  .description('run a mod at a prompt, in the current folder, with reload on save')
  .argument('[dir]', 'the mod', '.')
  .addOption(new Option('--options <json>', "the mod's userConfig values").default('{}').conflicts('policy'))
  .option('--policy <file>', 'tiers, options and grants; without it the mod has every grant')
  .addOption(egressSetting())
  .action(exitingWith(async (dir: string, flags: DevFlags) => (await import('./dev.ts')).dev(dir, flags)));

program
  .command('run')
  .description('pass one event through mods, with no server')
  .argument('<event>', 'such as tool.call')
  .addOption(pluginDirSetting())
  .option('--input <json>', "the event's e", '{}')
  .option('--core <json>', 'what the agent itself answers, beneath the last mod')
  .addOption(policySetting())
  .addOption(egressSetting())
  .option('--json', 'print the final step as JSON')
  .action(
    exitingWith(async (event: string, flags: RunFlags) => (await import('./run.ts')).run(event, flags)),
  );

program
  .command('connect')
  .description("write the bridge that runs a server's mods in Claude Code")
  .addOption(setting('--url <url>', 'the server'))
  .option('--out <dir>', 'where to write it (default: ~/.config/modhost/bridge)')
  .option(
    '--allow <json>',
    `what remote mods may do here with no question: grants as JSON, or "granted" for all that the server grants (default: ${DEFAULT_ALLOW}, and "granted" with --managed)`,
  )
  .addOption(
    new Option('--on-unreachable <decision>', 'what becomes of a tool call while the server is away')
      .choices(UNREACHABLE_CHOICES)
      .default('deny'),
  )
  .option('--managed', 'write it, and print only the managed settings')
  .addOption(
    new Option('--hooks [transport]', 'print settings for HTTP hooks, for where nothing can be installed')
      .choices(TRANSPORTS)
      .conflicts(['out', 'allow', 'onUnreachable', 'managed']),
  )
  .action(exitingWith(async (flags: ConnectFlags) => (await import('./connect.ts')).connect(flags)));

program
  .command('login')
  .description('store your client key for the bridge, from MODHOST_KEY or standard input')
  .addOption(setting('--url <url>', "the server, if not the one in Claude Code's managed settings"))
  .option('--user <name>', "with an admin's key: make a client key for this person, and store that")
  .action(exitingWith(async (flags: LoginFlags) => (await import('./login.ts')).login(flags)));

withNeedFlags(program.command('allow'))
  .description('show what a remote mod may do on this machine, add to it, or take from it')
  .argument('<mod>')
  .addOption(setting('--url <url>', 'the server'))
  .option('--revoke', 'take these away; alone, forget every answer, so that the bridge asks again')
  .action(
    exitingWith(async (mod: string, flags: AllowFlags) => (await import('./allow.ts')).allow(mod, flags)),
  );

addAdminCommands(program);
