// Which rows of the event and method tables the bridge carries.
import { ALL_EVENTS, ALL_METHODS } from '../../policy/catalog.ts';
import { CLASSIC_EVENTS } from '../../policy/classic-events.ts';
import { type EventRule, EVENTS } from '../../policy/events.ts';
import { NEWER_EVENTS } from '../../policy/newer-names.ts';
import { isControlEvent, nounOf } from '../../policy/patterns.ts';
import { PARTS_SERVICE } from '../../policy/plugin-parts.ts';

/** The server raises these itself, or the bridge does, from a drawn control or module. */
const NOT_HOOKED = ['session.start', 'engine.create', 'ui.resolve', 'ui.message', 'ui.fault'];

// A build of Claude Code refuses a whole module that names an event it lacks. So the bridge names only the events
// of the oldest build that it supports, and hears later ones through a glob.

/** Settings hook events that are heard through `classic.*`. */
export const NEWER_CLASSIC = ['Interrupt', 'PreSkillShellCommand'];

/** Heard through `session.*`, which cannot be hooked any later than `register`. */
export const NEWER_SESSION_EVENTS = Object.keys(NEWER_EVENTS).filter((event) => nounOf(event) === 'session');

const NOT_NAMED = [...NOT_HOOKED, ...['SessionStart', ...NEWER_CLASSIC].map((name) => `classic.${name}`)];

/** Hooked by name in `register`, so that a mod which arrives later hears them. */
export const STANDING_EVENTS = [
  ...Object.keys({ ...EVENTS, ...CLASSIC_EVENTS }),
  'ui.close',
  'prompt.change',
].filter((event) => !NOT_NAMED.includes(event) && !isControlEvent(event));

/** No glob hears `tool.run`, so the bridge raises it itself. No glob can take a key. */
const BY_NAME_ONLY = ['tool.run', 'ui.key'];

/** Hooked in `session.start`, if a mod listens by then: merely hooking one of these changes Claude Code. */
export const OPTIONAL_EVENTS = [...Object.keys(NEWER_EVENTS), 'tool.list'].filter(
  (event) => ![...NEWER_SESSION_EVENTS, ...STANDING_EVENTS, ...BY_NAME_ONLY].includes(event),
);

/** The pattern that an optional event is hooked by. An old build takes any name under a noun that it lacks. */
export const patternOf = (event: string): string =>
  /^(tool\.list|vcs\..*)$/.test(event) ? event : `${nounOf(event)}.*`;

export const GUARD_EVENTS: ReadonlySet<string> = new Set(
  Object.entries<EventRule>(EVENTS).flatMap(([event, { refusal }]) => (refusal ? [event] : [])),
);

const OTHER_GUARDED = ['session.append', 'tool.run', 'classic.UserPromptSubmit', 'classic.PostToolUse'];

/** Whether letting the event pass unasked could undo a guard or a redactor. */
export const isGuarded = (event: string): boolean => GUARD_EVENTS.has(event) || OTHER_GUARDED.includes(event);

/**
 * The methods of newer builds that are served. Most others would do something past the remote hooks that hear it
 * locally, as `$.agent.call` would run a tool with no `tool.call`.
 */
const SERVED_NEWER =
  /^(fs\.|vcs\.|theme\.|prompt\.|ui\.(place|view|cancelNotify)$|session\.(surface|info|machine|redact|load)$|agent\.limits$)/;

/** The server would answer these by itself. */
const KNOWN_BETTER = ['session.version', 'settings.read', 'ui.notify'];

/**
 * What the bridge tells the server that it serves. It is the same whatever `allow` says, since the server
 * would answer an unlisted `fs` or `process` call from an empty workspace.
 */
export const SERVED_METHODS = [...ALL_METHODS]
  .filter(([name, { servedBy, isNewer }]) =>
    isNewer ? SERVED_NEWER.test(name) : servedBy.includes('client') || KNOWN_BETTER.includes(name),
  )
  .map(([name]) => name)
  .concat(PARTS_SERVICE);

/** Those, and what it calls to show what remote mods show and to offer what they register. */
export const CALLED_METHODS = [...ALL_METHODS]
  .filter(
    ([name, { servedBy }]) =>
      SERVED_METHODS.includes(name) ||
      (servedBy === 'server' && /^(ui|audio|store)\.|\.register$/.test(name)),
  )
  .map(([name]) => name)
  .concat('http.stream', 'ui.resolve', 'session.id', 'session.root', 'session.cwd', 'session.surfaces');

export const isStream = (event: string): boolean => ALL_EVENTS.get(event)?.chunk !== undefined;
