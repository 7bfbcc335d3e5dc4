// Which rows of the event and method tables the bridge carries.
import { ALL_EVENTS, ALL_METHODS } from '../../policy/catalog.ts';
import { CLASSIC_EVENTS } from '../../policy/classic-events.ts';
import { type EventRule, EVENTS } from '../../policy/events.ts';
import { NEWER_EVENTS } from '../../policy/newer-names.ts';
import { isControlEvent } from '../../policy/patterns.ts';

/** The server raises these itself, or the bridge does, from a drawn control or module. */
const NOT_HOOKED = ['session.start', 'engine.create', 'ui.resolve', 'ui.message', 'ui.fault'];

/** Hooked in `register`, so that a mod which arrives later hears them. */
export const STANDING_EVENTS = [...Object.keys({ ...EVENTS, ...CLASSIC_EVENTS }), 'ui.close'].filter(
  (event) => !NOT_HOOKED.includes(event) && !isControlEvent(event) && event !== 'classic.SessionStart',
);

/** Hooked in `session.start`, if a mod listens by then: merely hooking one of these changes Claude Code. */
export const OPTIONAL_EVENTS = [...Object.keys(NEWER_EVENTS), 'tool.list'];

export const GUARD_EVENTS: ReadonlySet<string> = new Set(
  Object.entries<EventRule>(EVENTS).flatMap(([event, { refusal }]) => (refusal ? [event] : [])),
);

const OTHER_GUARDED = ['session.append', 'tool.run', 'classic.UserPromptSubmit', 'classic.PostToolUse'];

/** Whether letting the event pass unasked could undo a guard or a redactor. */
export const isGuarded = (event: string): boolean => GUARD_EVENTS.has(event) || OTHER_GUARDED.includes(event);

const NEWER_FILE_METHODS = ['fs.remove', 'fs.rename', 'fs.copy'];

/**
 * What the bridge tells the server that it serves. It is the same whatever `allow` says, since the server
 * would answer an unlisted `fs` or `process` call from an empty workspace.
 */
export const SERVED_METHODS = [...ALL_METHODS]
  .filter(([name, { servedBy, isNewer }]) =>
    isNewer ? NEWER_FILE_METHODS.includes(name) : servedBy.includes('client'),
  )
  .map(([name]) => name);

/** Those, and what it calls to show what remote mods show and to offer what they register. */
export const CALLED_METHODS = [...ALL_METHODS]
  .filter(
    ([name, { servedBy }]) =>
      SERVED_METHODS.includes(name) ||
      (servedBy === 'server' && /^(ui|audio|store)\.|\.register$/.test(name)),
  )
  .map(([name]) => name)
  .concat('http.stream', 'ui.resolve', 'session.cwd', 'session.surfaces', 'session.version');

export const isStream = (event: string): boolean => ALL_EVENTS.get(event)?.chunk !== undefined;
