import { ALL_EVENTS, selects } from '../../policy/catalog.ts';
import { managedMods, optionsOf, policyOf, seatMods } from '../../policy/document.ts';
import { ModhostError } from '../../policy/errors.ts';
import { hookMatches } from '../../policy/patterns.ts';
import { type Data, isSame } from '../../policy/shapes.ts';
import { inChainOrder, isManaged, type ModTier } from '../../policy/tiers.ts';
import type { ModOrder, ModReport } from '../../sandbox/worker/protocol.ts';
import { type ModVersion, rootOf } from '../tenants/mod-version.ts';
import type { Tenant } from '../tenants/tenant.ts';

export interface ModView {
  name: string;
  version?: string;
  digest?: string;
  tier: ModTier;
  status: ModReport['status'];
  reason?: string;
}

/** Which mods a session is meant to run, and what its worker last said of them. */
export class Roster {
  reports: readonly ModReport[] = [];
  /** Options that mods have changed for this session with `$.config.set`. */
  readonly chosenOptions = new Map<string, Data>();
  readonly #tenant: Tenant;
  readonly #quarantinedUntil = new Map<string, number>();
  /** By digest: those that were last ordered, and those that were running then, which may be draining. */
  #versions = new Map<string, ModVersion>();

  constructor(tenant: Tenant) {
    this.#tenant = tenant;
  }

  /** What to ask of the worker. Throws if a managed mod is missing. */
  orders(): ModOrder[] {
    const { policy } = this.#tenant;
    const versions = new Map(
      [...this.#versions].filter(([digest]) => this.reports.some((mod) => mod.digest === digest)),
    );
    const orders = this.#seats().flatMap(({ name, tier, version, problem }): ModOrder[] => {
      if (!version && isManaged(tier)) {
        throw new ModhostError(
          'UNAVAILABLE',
          `The managed mod ${name} ${problem ? `did not load: ${problem}` : 'is not installed.'}`,
        );
      }
      if (!version) return [];
      versions.set(version.digest, version);
      const { grants = {}, env = {}, onFailure } = policyOf(policy, name);
      const wasActive = this.reports.some((mod) => mod.name === name && mod.status !== 'failed');
      return [
        {
          name,
          tier,
          digest: version.digest,
          root: rootOf(name),
          options: this.optionsOf(name),
          grants,
          envNames: Object.keys(env),
          onFailure,
          wasActive,
          quarantinedUntil: this.#quarantinedUntil.get(name),
        },
      ];
    });
    this.#versions = versions;
    return orders;
  }

  optionsOf(mod: string): Data {
    return { ...this.chosenOptions.get(mod), ...optionsOf(this.#tenant.policy, mod) };
  }

  isManaged(mod: string): boolean {
    return managedMods(this.#tenant.policy).some(({ name }) => name === mod);
  }

  quarantine(mod: string, until: number): void {
    if (this.versionOf(mod)) this.#quarantinedUntil.set(mod, until);
  }

  withDigest(digest: string): ModVersion | undefined {
    return this.#versions.get(digest);
  }

  /** Newest first, since the calls of a version that is loading come before the report of it. */
  versionsOf(mod: string): ModVersion[] {
    return [...this.#versions.values()].filter(({ name }) => name === mod).toReversed();
  }

  versionOf(mod: string): ModVersion | undefined {
    const versions = this.versionsOf(mod);
    return (
      versions.find(({ digest }) => this.reports.some((report) => report.digest === digest)) ?? versions[0]
    );
  }

  /** The running mods that might hook an event. */
  hearing(event: string, input: Data): ModReport[] {
    return this.reports.filter(({ name, tier, hooks }) =>
      hooks.some(
        ({ pattern, matcher }) => selects(pattern, event, tier) && hookMatches(matcher, name, event, input),
      ),
    );
  }

  describe(): ModView[] {
    const seats = this.#seats();
    const loaded = this.reports.map(({ name, digest, tier, status, reason }): ModView => {
      const problem = seats.find((seat) => seat.name === name)?.problem;
      const { version } = this.#versions.get(digest)?.compiled.manifest ?? {};
      return {
        name,
        version,
        digest,
        tier,
        status,
        reason: reason ?? (problem && `Its new version did not load: ${problem}`),
      };
    });
    const broken = seats
      .filter(({ name, problem }) => problem !== undefined && !loaded.some((mod) => mod.name === name))
      .map(({ name, tier, problem }): ModView => ({ name, tier, status: 'failed', reason: problem }));
    return inChainOrder([...loaded, ...broken]);
  }

  /** Each hooked event with its matchers. `{}` matches anything. */
  listens(): Record<string, Data[]> {
    const listens: Record<string, Data[]> = {};
    for (const { tier, hooks } of this.reports) {
      for (const { pattern, matcher = {} } of hooks) {
        const events = ALL_EVENTS.has(pattern)
          ? [pattern]
          : ALL_EVENTS.keys().filter((event) => selects(pattern, event, tier));
        for (const event of events) {
          const known = (listens[event] ??= []);
          if (!known.some((other) => isSame(other, matcher))) known.push(matcher);
        }
      }
    }
    return listens;
  }

  #seats(): { name: string; tier: ModTier; version?: ModVersion; problem?: string }[] {
    const { policy, mods } = this.#tenant;
    const seats = seatMods(
      policy,
      mods.map(({ name }) => name),
    );
    return seats.map((seat) => ({ ...mods.find(({ name }) => name === seat.name), ...seat }));
  }
}
