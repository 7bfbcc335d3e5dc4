import type { HostMessage, LoadWork, Work } from '../messages.ts';
import { Dollar } from './dollar.ts';
import { Controls } from './drawing/controls.ts';
import { Restyler } from './drawing/restyler.ts';
import { deepFreeze } from './deep-freeze.ts';
import { Link, type LinkSetting } from './link.ts';
import type { Hook, Registry } from './registry.ts';
import type { Task } from './tasks.ts';

/** A loaded mod: its hooks, its `$` and its controls. */
export class Mod {
  readonly #name: string;
  readonly #registry: Registry;
  readonly #controls: Controls;
  readonly #dollar: Dollar;

  constructor(identity: LoadWork, registry: Registry) {
    this.#name = identity.name;
    this.#registry = registry;
    this.#controls = new Controls(identity.name);
    this.#dollar = new Dollar(identity, this.#controls);
  }

  notice(message: HostMessage): void {
    if (message.type === 'nouns') this.#dollar.setAddedMethods(message.methods);
    if (message.type === 'retain') this.#controls.retain(message.handles, message.before);
  }

  async perform(work: Work, task: Task): Promise<unknown> {
    switch (work.kind) {
      case 'hooks':
      case 'handler':
        return this.#runLink(work, task);
      case 'method':
        return this.#dollar.runProvided(work.method, deepFreeze(work.input), task);
      case 'control':
        await this.#controls.run(work.handle, work.event, deepFreeze(work.input));
        return undefined;
      default:
        throw new Error(`a mod cannot do work of the kind ${work.kind}`);
    }
  }

  async #runLink(work: Work & { kind: 'hooks' | 'handler' }, task: Task): Promise<unknown> {
    const hooks = (work.kind === 'hooks' ? work.hooks : [work.hook]).map(
      (index) => this.#registry.hooks[index] as Hook,
    );
    const setting: LinkSetting = { mod: this.#name, dollar: this.#dollar.current };
    if (work.kind === 'handler') setting.caught = { error: work.error, called: work.called };

    if (work.event === 'engine.create') {
      const step = new Link(work, hooks, task, { ...setting, revive: this.#dollar.revive });
      return this.#dollar.describe(await step.run());
    }
    if (work.event === 'ui.resolve') {
      const restyler = new Restyler(this.#name, work.input, this.#controls.owner);
      const table = await new Link(work, hooks, task, { ...setting, revive: () => restyler.base }).run();
      return table === undefined ? undefined : restyler.apply(table, work.subject);
    }
    if (work.event === 'ui.render')
      return this.#controls.requireHandlers(await new Link(work, hooks, task, setting).run());
    const opensOn = work.event === 'session.start' ? 1 : 0;
    this.#registry.starting += opensOn;
    try {
      return await new Link(work, hooks, task, setting).run();
    } finally {
      this.#registry.starting -= opensOn;
    }
  }
}
