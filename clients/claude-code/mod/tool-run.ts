// Raises `tool.run` for the remote mods. Claude Code gives that event only to a module that names it, and an older
// build would refuse such a module.
import { asData, type Data, withoutUndefined } from '../../../policy/shapes.ts';
import type { Consent } from './consent.ts';
import type { Hook } from './engine.ts';
import type { ModFiles } from './mod-files.ts';
import type { Names } from './names.ts';
import type { Relay } from './relay.ts';
import type { ToolCalls } from './tool-calls.ts';

interface ToolRunSetting {
  names: Names;
  calls: ToolCalls;
  files: ModFiles;
  relay: Relay;
  consent: Consent;
}

interface Running {
  agentId: unknown;
  /** Whether only a remote mod can answer it. */
  isRemote: boolean;
  /** Set once Claude Code has allowed such a call, and has found no hook to answer it. */
  isUnanswered?: true;
  /** The call as it was allowed, if a mod hooks its `tool.run`. */
  allowed: PromiseWithResolvers<Data>;
  /** Whether that event has reached its core, so that the tool is to run. */
  reached: PromiseWithResolvers<boolean>;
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

  /**
   * Follows the mods' verdict on `tool.check`, which is the last event before a tool runs. If a mod hooks `tool.run`,
   * the call waits here for that to reach its core.
   */
  async afterCheck(hook: Hook, checked: unknown, isWanted: (run: Hook) => boolean): Promise<unknown> {
    const { e } = hook;
    const running = this.#running.get(e.tool_use_id);
    if (!running || running.isRemote) return checked;
    const { tool, tool_use_id } = e;
    const call = { ...asData(e.input), ...withoutUndefined({ tool, tool_use_id, agentId: running.agentId }) };
    const verdict = asData(await checked);
    if (verdict.decision === 'deny' || !isWanted({ ...hook, event: 'tool.run', e: call })) return verdict;
    // No event follows the permission dialog, and a guard may act in the tool's place. So the person is asked here.
    // A question's answers come with that dialog, which therefore stays.
    const isPutToPerson =
      verdict.decision === 'ask' && tool !== 'AskUserQuestion' && this.#setting.relay.holdsBack('tool.run');
    if (isPutToPerson && !(await this.#isApproved(e, verdict.reason)))
      return { decision: 'deny', reason: `The person has not given permission to use ${String(tool)}.` };
    running.allowed.resolve(call);
    if (!(await running.reached.promise)) return { decision: 'deny', reason: 'A mod answered in its place.' };
    return isPutToPerson ? { decision: 'allow' } : verdict;
  }

  /** The core of `tool.call`. The input of `tool.run` is pinned. */
  async run(toolCall: Hook, relay: (hook: Hook) => unknown): Promise<unknown> {
    const { names, calls, files } = this.#setting;
    const { e } = toolCall;
    const running: Running = {
      agentId: e.agentId,
      isRemote: names.remoteName(e.tool) !== undefined,
      allowed: Promise.withResolvers(),
      reached: Promise.withResolvers(),
    };
    this.#running.set(e.tool_use_id, running);
    const core = (async () => asData(await toolCall.next(await files.inToolCall(e))))();
    try {
      const allowed = await Promise.race([running.allowed.promise, core.then(() => undefined)]);
      // A remote mod's tool is its hook, which runs once Claude Code has allowed the call and found no other answer.
      const call = running.isUnanswered ? e : allowed;
      if (!call) return await core;
      let own: Data | undefined;
      const next = async (): Promise<Data> => (running.reached.resolve(true), (own = await core));
      const result = await relay({ ...toolCall, event: 'tool.run', e: call, next });
      return own && allowed && result !== own ? calls.settle(e.tool_use_id, own, asData(result)) : result;
    } finally {
      running.reached.resolve(false);
      await core.catch(() => {});
      this.#running.delete(e.tool_use_id);
    }
  }

  /** With nobody to ask, the answer is no. */
  async #isApproved({ tool, input }: Data, reason: unknown): Promise<boolean> {
    const why = typeof reason === 'string' ? `${reason} ` : '';
    const question = `${why}Let the agent call ${String(tool)} with ${JSON.stringify(input)}?`;
    return (await this.#setting.consent.put(question, ['No', 'Yes'])) === 'Yes';
  }
}
