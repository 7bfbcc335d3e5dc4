import type { EngineInterface, Register, ToolCallResult } from 'claude-code';
import { scrubText } from './vendor/secrets';

interface Entry {
  at: number;
  tool: string;
  subject: string;
  outcome: 'ran' | 'failed' | 'denied';
}

const KEPT = 200;
const SHOWN = 20;
const SUBJECT_CHARS = 120;
const SCANNED_CHARS = 32_000;
const WRITE_TRIES = 5;

let unsaved: Entry[] = [];
let saving = Promise.resolve();

function subjectOf(call: Record<string, unknown>): string {
  const subject = [call.command, call.file_path, call.url, call.pattern].find(
    (field) => typeof field === 'string',
  );
  // Secrets are hidden before the cut, since half a secret may not be recognised.
  return scrubText((subject ?? '').slice(0, SCANNED_CHARS))
    .slice(0, SUBJECT_CHARS)
    .replace(/\p{Cc}+/gu, ' ');
}

function outcomeOf(result: ToolCallResult): Entry['outcome'] {
  if (result.deny !== undefined) return 'denied';
  return result.isError ? 'failed' : 'ran';
}

async function save($: EngineInterface): Promise<void> {
  const batch = unsaved;
  unsaved = [];
  if (batch.length === 0) return;
  // The same person's other sessions write here too.
  for (let tries = 0; tries < WRITE_TRIES; tries++) {
    const { value = [], version } = await $.store.get('trail', { isVersioned: true });
    const trail = [...(value as Entry[]), ...batch].slice(-KEPT);
    if ((await $.store.set('trail', trail, { ifVersion: version })).isSet) return;
  }
  throw new Error('other sessions kept writing first');
}

/** Saves in the background, so that a slow or full store holds up no call. */
function record($: EngineInterface, entry: Entry): void {
  unsaved.push(entry);
  saving = saving.then(() => save($)).catch((error) => $.ui.log(`Part of the trail was not saved: ${error}`));
}

const lineOf = ({ at, outcome, tool, subject }: Entry): string =>
  `${new Date(at).toISOString().slice(0, 19)}Z  ${outcome.padEnd(6)}  ${tool} ${subject}`.trimEnd();

export const register: Register = (on) => {
  on('session.start', async ($, e, next) => {
    await $.command.register({
      name: 'trail',
      description: 'Show the latest tool calls',
      argumentHint: '[count]',
    });
    return next(e);
  });

  on('tool.call', async ($, e, next) => {
    let outcome: Entry['outcome'] = 'failed';
    try {
      const result = await next(e);
      outcome = outcomeOf(result);
      return result;
    } finally {
      record($, { at: Date.now(), tool: e.tool, subject: subjectOf(e), outcome });
    }
  }).catch(($, e, next) => next(e));

  on('command.run', { command: 'trail' }, async ($, e) => {
    const count = e.args.trim() || String(SHOWN);
    if (!/^[1-9]\d*$/.test(count)) return { text: 'Give /trail a number of calls, such as /trail 50.' };
    await saving;
    const trail = ((await $.store.get('trail')) ?? []) as Entry[];
    return { text: trail.slice(-Number(count)).map(lineOf).join('\n') || 'No tool calls yet.' };
  });

  on('session.end', async ($, e, next) => {
    await saving;
    return next(e);
  });
};
