// Raises `tool.run` for the remote mods. Claude Code gives that event only to a module that names it, and an older
// build would refuse such a module.
import { asData, type Data } from '../../../policy/shapes.ts';
import type { Hook } from './engine.ts';
import type { ModFiles } from './mod-files.ts';
import type { Names } from './names.ts';
import type { ToolCalls } from './tool-calls.ts';

interface ToolRunSetting {
  names: Names;
  calls: ToolCalls;
  files: ModFiles;
}

interface Running {
  agentId: unknown;
  /** Whether only a remote mod can answer it. */
  isRemote: boolean;
  /** Set once Claude Code has allowed such a call, and has found no hook to answer it. */
  isUnanswered?: true;
}

export class ToolRuns {
  readonly #setting: ToolRunSetting;
  readonly #running = new Map<unknown, Running>();

  constructor(setting: ToolRunSetting) {
    this.#setting = setting;
  }

  /** The agent that made a call, which `classic.PreToolUse` does not say. */
  agentOf(id: unknown): unknown {
    return this.#running.get(id)?.agentId;
  }

  /** Whether the event reports as a failure a call that a remote mod is yet to answer. */
  takesFailure({ event, e }: Hook): boolean {
    const running = event === 'classic.PostToolUseFailure' ? this.#running.get(e.tool_use_id) : undefined;
    if (!running?.isRemote) return false;
    return (running.isUnanswered = true);
  }

  /** The core of `tool.call`. The input of `tool.run` is pinned. */
  async run(toolCall: Hook, relay: (hook: Hook) => unknown): Promise<unknown> {
    const { names, calls, files } = this.#setting;
    const { e } = toolCall;
    const running: Running = { agentId: e.agentId, isRemote: names.remoteName(e.tool) !== undefined };
    let own: Data | undefined;
    const core = async (): Promise<Data> => {
      this.#running.set(e.tool_use_id, running);
      try {
        return (own = asData(await toolCall.next(await files.inToolCall(e))));
      } finally {
        this.#running.delete(e.tool_use_id);
      }
    };
    if (running.isRemote) {
      // The hook is the tool itself, so the permission check comes first.
      const checked = await core();
      return running.isUnanswered
        ? relay({ ...toolCall, event: 'tool.run', next: async () => checked })
        : checked;
    }
    const result = await relay({ ...toolCall, event: 'tool.run', next: core });
    return own && result !== own ? calls.settle(e.tool_use_id, own, asData(result)) : result;
  }
}
