// Keeps the server told of the agent's folder and conversation.
import { type Data, isSame } from '../../../policy/shapes.ts';
import type { Call } from './engine.ts';

export interface AgentState {
  cwd: string;
  root: string;
  conversation: string;
}

interface Listener {
  /** What the server was last told. */
  agent: AgentState;
  call(method: string, path: string, options: { body: Data }): Promise<unknown>;
}

interface Errand {
  session: Listener;
  told: PromiseWithResolvers<void>;
}

/** These can follow a change of the project or the conversation that leaves the folder as it was. */
const TURNING_POINTS = new Set(['prompt.submit', 'command.run', 'classic.SessionStart']);

export async function readAgent(call: Call): Promise<AgentState> {
  const read = (name: string): Promise<string> => call(`session.${name}`);
  const [cwd, root, conversation] = await Promise.all([read('cwd'), read('root'), read('id')]);
  return { cwd, root, conversation };
}

export class Agent {
  readonly #call: Call;
  readonly #onNewConversation: () => void;
  /** The update that has been asked for and has not begun. */
  #errand: Errand | undefined;
  #wake = (): void => {};
  #latest: Promise<unknown> | undefined;

  /** Within a hook, Claude Code gives the folder that its event began in. So make this outside any hook. */
  constructor(call: Call, onNewConversation: () => void) {
    this.#call = call;
    this.#onNewConversation = onNewConversation;
    void this.#run();
  }

  /** Resolves once the server knows where the agent is now. It costs a request only if that has changed. */
  update(session: Listener): Promise<void> {
    const errand = (this.#errand ??= { session, told: Promise.withResolvers() });
    errand.session = session;
    this.#latest = errand.told.promise.catch(() => {});
    this.#wake();
    return errand.told.promise;
  }

  /** For the event whose hook is running: its folder if that is not the session's, as a subagent's may not be. */
  async folderOf(session: Listener, event: string): Promise<string | undefined> {
    const [cwd] = await Promise.all([this.#call<Promise<string>>('session.cwd'), this.#latest]);
    if (cwd !== session.agent.cwd || TURNING_POINTS.has(event)) await this.update(session);
    return cwd === session.agent.cwd ? undefined : cwd;
  }

  async #run(): Promise<never> {
    for (;;) {
      if (!this.#errand) await new Promise<void>((resolve) => (this.#wake = resolve));
      const { session, told } = this.#errand as Errand;
      this.#errand = undefined;
      await this.#tell(session).then(told.resolve, told.reject);
    }
  }

  async #tell(session: Listener): Promise<void> {
    const now = await readAgent(this.#call);
    if (isSame(now, session.agent)) return;
    await session.call('PATCH', '', { body: { ...now } });
    const isNew = now.conversation !== session.agent.conversation;
    session.agent = now;
    if (isNew) this.#onNewConversation();
  }
}
