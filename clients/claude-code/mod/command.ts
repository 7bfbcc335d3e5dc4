// The /modhost command.
import { messageOf } from '../../sdk/errors.ts';
import type { Assembly } from './assembly.ts';

export const COMMAND = {
  name: 'modhost',
  description: 'Show the connection to modhost and its mods, or reload them',
  argumentHint: '[reload]',
};

export async function runCommand(
  args: string,
  { link, feed, laptop, options }: Assembly,
): Promise<{ text: string; exitCode?: number }> {
  if (args !== '' && args !== 'reload') return { text: 'Usage: /modhost [reload]', exitCode: 1 };
  const terms = [
    `Allowed here: ${laptop.problem ? `nothing, since ${laptop.problem}` : JSON.stringify(laptop.allow)}`,
    `With the server away: ${options.onUnreachable}`,
  ];
  try {
    const id = await link.inSession(async (session) => {
      if (args === 'reload') await session.call('POST', '/reload', { body: {} });
      await feed.refresh(session);
      return session.id;
    });
    const mods = feed.mods.map(({ name, version, tier, status, reason }) =>
      [`  ${name}`, version, `(${tier}): ${status}${reason ? `. ${reason}` : ''}`].filter(Boolean).join(' '),
    );
    const heading = mods.length === 0 ? 'No mods.' : args === 'reload' ? 'Reloaded mods:' : 'Mods:';
    return { text: [`Connected to ${options.url}, session ${id}`, ...terms, heading, ...mods].join('\n') };
  } catch (error) {
    return {
      text: [`Not connected to ${options.url}: ${messageOf(error)}`, ...terms].join('\n'),
      exitCode: 1,
    };
  }
}
