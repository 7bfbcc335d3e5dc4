import { type Data, isSame } from '../../../policy/shapes.ts';
import { withUndefinedRestored } from '../../../policy/wire.ts';
import type { Hook } from './engine.ts';
import type { Names } from './names.ts';

/** Claude Code's own behaviour for one event, beneath the remote mods. */
export class Core {
  readonly hook: Hook;
  /** The event as the server has it. */
  readonly sent: Data;
  /** The latest run. */
  run: Promise<unknown> | undefined;
  /** What each run resolved to. */
  readonly results: unknown[] = [];
  running = 0;
  readonly #names: Names;

  constructor(hook: Hook, names: Names) {
    this.hook = hook;
    this.sent = names.toRemote(hook.e);
    this.#names = names;
  }

  /** `next`, for an input that came from the server. */
  next(input: Data): unknown {
    const { event, e } = this.hook;
    return this.hook.next(this.#names.rewrite(event, e, this.sent, input));
  }

  start(input: Data): Promise<unknown> {
    const run = async (): Promise<unknown> => {
      const result = await this.next(input);
      this.results.push(result);
      return result;
    };
    this.running++;
    return (this.run = run().finally(() => this.running--));
  }

  /** Goes on as if no remote mod were there. Nothing runs twice. */
  pass(): unknown {
    return this.run ?? this.hook.next(this.hook.e);
  }

  /** Claude Code's own object if the mods left it as it was, since JSON may have lost something of it. */
  restore(result: unknown): unknown {
    const restored = withUndefinedRestored(this.hook.event, result);
    return this.results.findLast((own) => isSame(own, restored)) ?? restored;
  }
}
