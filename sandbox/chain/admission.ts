import { messageOf } from '../../policy/errors.ts';
import { covers, isCatchAll } from '../../policy/patterns.ts';
import { isSame } from '../../policy/shapes.ts';
import { inChainOrder } from '../../policy/tiers.ts';
import { TaskFailure } from '../isolate/task.ts';
import { compose, type Composition } from './composition.ts';
import type { ChainMod, Lineup } from './dispatch.ts';
import { judge } from './judging.ts';
import { Mod, type ModSite } from './mod.ts';
import type { ModSpec } from './world.ts';

export interface Roster {
  mods: Mod[];
  composition: Composition;
}

const ordered = <T extends ChainMod>(mods: readonly T[]): T[] =>
  inChainOrder(mods.map((mod) => ({ mod, tier: mod.spec.tier }))).map(({ mod }) => mod);

const composes = ({ spec }: Mod): boolean =>
  spec.compiled.module?.uses.events.some(
    (pattern) => !isCatchAll(pattern) && covers(pattern, 'engine.create'),
  ) ?? false;

const runsAs = (a: ModSpec, b: ModSpec): boolean =>
  a.digest === b.digest && a.tier === b.tier && a.isShadow === b.isShadow && isSame(a.options, b.options);

function describeLoadError(error: unknown): string {
  const { file, line } = error instanceof TaskFailure ? error.place : {};
  return file === undefined ? messageOf(error) : `${file}:${line}: ${messageOf(error)}`;
}

/**
 * Brings a session's mods to a new list without touching those that are running: load, compose, judge.
 * A new version that fails any of these leaves the running one in its place.
 */
export class Admission {
  /** Why each mod, or its new version, stayed out. */
  readonly refusals = new Map<string, string>();
  readonly #site: ModSite;
  readonly #running: Roster;
  readonly #guests: readonly ChainMod[];
  #mods: Mod[] = [];

  /** `guests` stand beneath the mods and are not theirs to load: a test's own hooks. */
  constructor(site: ModSite, running: Roster, guests: readonly ChainMod[]) {
    this.#site = site;
    this.#running = running;
    this.#guests = guests;
  }

  async run(specs: readonly ModSpec[], isForced: boolean): Promise<Roster> {
    this.#mods = specs.map((spec) => {
      const running = this.#runningAs(spec.name);
      if (!running || isForced || !runsAs(running.spec, spec)) return new Mod(spec, this.#site);
      Object.assign(running.spec, spec);
      return running;
    });
    await Promise.all(this.#newcomers.map((mod) => this.#load(mod)));

    let composition = await this.#compose();
    const composers = this.#mods.filter(composes).length;
    const refused = this.refusals.size;
    await this.#judge(composition);
    if (composers > 0 && this.refusals.size > refused) composition = await this.#compose();
    return { mods: ordered(this.#mods), composition };
  }

  lineupOf({ mods, composition }: Roster): Lineup {
    return { mods: [...ordered(mods), ...this.#guests], nouns: composition.nouns };
  }

  get #newcomers(): Mod[] {
    return this.#mods.filter((mod) => mod.status === 'joining');
  }

  #runningAs(name: string): Mod | undefined {
    return this.#running.mods.find((mod) => mod.spec.name === name);
  }

  async #load(mod: Mod): Promise<void> {
    const { quarantinedUntil = 0, wasActive, name } = mod.spec;
    if (quarantinedUntil > Date.now()) return this.#keepDown(mod, 'it left a thread stuck', quarantinedUntil);
    try {
      await mod.load();
    } catch (error) {
      const reason = describeLoadError(error);
      if (wasActive && !this.#runningAs(name)) this.#keepDown(mod, `it did not load again: ${reason}`);
      else this.#refuse(mod, reason);
    }
  }

  #keepDown(mod: Mod, reason: string, until?: number): void {
    mod.isAdmitted = true;
    mod.quarantine(reason, until);
  }

  #refuse(mod: Mod, reason: string): void {
    const { name } = mod.spec;
    const running = this.#runningAs(name);
    this.refusals.set(name, reason);
    if (running !== mod) mod.dispose();
    this.#mods = this.#mods.flatMap((other) =>
      other !== mod ? other : running && running !== mod ? running : [],
    );
  }

  async #compose(): Promise<Composition> {
    const { world } = this.#site;
    for (;;) {
      const before = this.#running.mods.filter(composes);
      const now = ordered(this.#mods).filter(composes);
      const isAsBefore =
        this.#guests.length === 0 &&
        now.length === before.length &&
        now.every((mod, at) => mod === before[at]);
      const { mods } = this.lineupOf({ mods: this.#mods, composition: this.#running.composition });
      const composition = await compose(world, mods, isAsBefore ? this.#running.composition : undefined);

      const problems = new Map([...composition.ousted, ...(world.hosting ? composition.failed : [])]);
      const culprit = this.#mods.find((mod) => problems.has(mod.spec.name));
      if (!culprit) {
        for (const mod of this.#newcomers) mod.learnNouns(composition.nouns);
        return composition;
      }
      this.#refuse(culprit, problems.get(culprit.spec.name) as string);
    }
  }

  /** Each newcomer is judged by those before it, and the organization's mods come before all others. */
  async #judge(composition: Composition): Promise<void> {
    const isUser = (mod: Mod): number => Number(mod.spec.tier === 'user');
    const queue = (): Mod[] => this.#mods.toSorted((a, b) => isUser(a) - isUser(b));
    for (const mod of queue().filter(({ status }) => status === 'joining')) {
      const judges = queue().slice(0, queue().indexOf(mod));
      const lineup = this.lineupOf({ mods: judges, composition });
      const refusal = await judge(mod.spec, { world: this.#site.world, lineup, failures: [] });
      if (refusal === undefined) mod.isAdmitted = true;
      else this.#refuse(mod, refusal);
    }
  }
}
