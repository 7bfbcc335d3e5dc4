import type { EventRule } from './events.ts';
import { flag, object, oneOf, optional, text, texts } from './shapes.ts';

/** The settings hooks, less PreToolUse, whose input is a tool call and which has a row in events.ts. */
const SETTINGS_HOOKS = [
  'ConfigChange',
  'CwdChanged',
  'DirectoryAdded',
  'Elicitation',
  'ElicitationResult',
  'FileChanged',
  'InstructionsLoaded',
  'Interrupt',
  'MessageDisplay',
  'Notification',
  'PermissionDenied',
  'PermissionRequest',
  'PostCompact',
  'PostModelSwitch',
  'PostToolBatch',
  'PostToolUse',
  'PostToolUseFailure',
  'PreCompact',
  'PreModelSwitch',
  'PreSkillShellCommand',
  'SessionEnd',
  'SessionStart',
  'Setup',
  'Stop',
  'StopFailure',
  'SubagentStart',
  'SubagentStop',
  'TaskCompleted',
  'TaskCreated',
  'TeammateIdle',
  'UserPromptExpansion',
  'UserPromptSubmit',
  'WorktreeCreate',
  'WorktreeRemove',
];

const ENVELOPE = { hook_event_name: text, session_id: text, cwd: text, transcript_path: text };

const result = object({
  block: optional(text),
  preventContinuation: optional(flag),
  stopReason: optional(text),
  additionalContext: optional(texts),
  sessionTitle: optional(text),
  initialUserMessage: optional(text),
  watchPaths: optional(texts),
  permissionDecision: optional(oneOf('allow', 'ask', 'deny')),
  permissionDecisionReason: optional(text),
  decision: optional(object({ behavior: oneOf('allow', 'deny') })),
  displayContent: optional(text),
  worktreePath: optional(text),
});

const ruleFor = (hook: string): EventRule => ({
  input: ENVELOPE,
  pinned: Object.keys(ENVELOPE),
  result,
  defaults: ({ sessionId, cwd }) => ({
    session_id: sessionId,
    transcript_path: '',
    cwd,
    hook_event_name: hook,
  }),
  answer: () => ({}),
});

export const CLASSIC_EVENTS: Record<string, EventRule> = Object.fromEntries(
  SETTINGS_HOOKS.map((hook) => [`classic.${hook}`, ruleFor(hook)]),
);
