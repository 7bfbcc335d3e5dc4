import { siteProblem } from '../../policy/drawing.ts';
import { ModhostError } from '../../policy/errors.ts';
import { asData, type Data, withoutUndefined } from '../../policy/shapes.ts';
import { engineContext } from '../chain/dispatch.ts';
import type { Engine } from '../chain/engine.ts';
import type { ClientInstance } from '../ui/client-instance.ts';
import { Drawings } from '../ui/drawings.ts';
import { REFUSED_TREE } from '../ui/render.ts';
import { controlsOf, findControl, type Site, siteKey, siteOf } from '../ui/site.ts';

interface Mount {
  input: Data;
  tree: Data;
  isStale: boolean;
}

function reject(message: string): never {
  throw new ModhostError('BAD_INPUT', message);
}

/** The sites that a test has drawn. One that has gone stale is drawn again before the test looks at it. */
export class Mounts {
  readonly drawings: Drawings;
  readonly #engine: Engine;
  readonly #signal: AbortSignal;
  readonly #mounts = new Map<string, Mount>();
  #count = 0;

  constructor(engine: Engine, signal: AbortSignal) {
    this.#engine = engine;
    this.#signal = signal;
    this.drawings = new Drawings(engine, (site, cause) => {
      const mount = this.#mounts.get(siteKey(site));
      if (mount && cause !== 'client') mount.isStale = true;
    });
  }

  async perform(name: string, request: Data): Promise<unknown> {
    if (name === 'mount') return this.#mount(asData(request.target));
    if (name === 'act') return this.#act(String(request.event), asData(request.target), request.site);
    const mount = this.#mountAt(request.site);
    const site = siteOf(mount.input);
    if (name === 'unmount') return (this.#mounts.delete(siteKey(site)), this.drawings.forget(site));
    if (name === 'redraw') return this.render({ ...mount.input, props: request.props ?? mount.input.props });

    const { tree } = await this.#fresh(mount);
    const { kind, detail } = request as { kind: string; detail: unknown };
    if (name === 'clients')
      return Promise.all(this.drawings.clients.at(site).map((client) => client.take(kind, detail)));
    if (name === 'client') return this.#clientIn(site, request.in).take(kind, detail);
    return request.in === undefined ? tree : this.#clientIn(site, request.in).tree;
  }

  async render(input: Data): Promise<Data> {
    const mount: Mount = this.#mounts.get(siteKey(siteOf(input))) ?? { input, tree: {}, isStale: false };
    this.#mounts.set(siteKey(siteOf(input)), Object.assign(mount, { input, isStale: false }));
    const root = this.#engine.newRoot();
    const { tree } = await this.drawings.render(input, engineContext(root), { signal: this.#signal });
    const refused = root.failures.find(
      ({ message, outcome }) => message.startsWith(REFUSED_TREE) && outcome !== 'caught',
    );
    if (refused) reject(`${refused.mod}: ${refused.message}`);
    return (mount.tree = tree);
  }

  async #mount({
    surface,
    component,
    props,
    viewport,
    requestId = `mount-${++this.#count}`,
  }: Data): Promise<string> {
    const problem = siteProblem(String(surface), String(component));
    if (problem !== undefined) reject(problem);
    const input = withoutUndefined({ surface, component, requestId, viewport, props });
    await this.render(input);
    const { fault } =
      this.drawings.clients.at(siteOf(input)).find((client) => client.fault !== undefined) ?? {};
    return fault === undefined ? siteKey(siteOf(input)) : reject(`a Client failed: ${fault}`);
  }

  #mountAt(key: unknown): Mount {
    return this.#mounts.get(String(key)) ?? reject('the site has been unmounted');
  }

  async #fresh(mount: Mount): Promise<Mount> {
    if (mount.isStale) await this.render(mount.input);
    return mount;
  }

  #clientIn(site: Site, key: unknown): ClientInstance {
    const [client, another] = this.drawings.clients
      .at(site)
      .filter(({ address }) => address.element === (key ?? address.element));
    if (!client || another)
      reject(client ? 'several Clients are drawn: name one with { in }' : 'no such Client is drawn');
    return client.fault === undefined ? client : reject(`the Client has failed: ${client.fault}`);
  }

  async #act(event: string, target: Data, key: unknown): Promise<unknown> {
    const { plugin, key: element, link, text, kind = 'submit', value } = target;
    const fields = { 'ui.press': { link }, 'ui.input': { kind, value: text }, 'ui.select': { value } }[event];
    const isMeant = ({ input }: Mount): boolean =>
      ['requestId', 'surface'].every((field) => input[field] === (target[field] ?? input[field]));
    for (const mount of key === undefined
      ? [...this.#mounts.values()].filter(isMeant).toReversed()
      : [this.#mountAt(key)]) {
      const site = siteOf(mount.input);
      const input = withoutUndefined({ plugin, element, ...site, ...fields });
      const controls = [
        ...controlsOf((await this.#fresh(mount)).tree),
        ...this.drawings.clients.at(site).flatMap((client) => client.controls),
      ];
      const control = findControl(controls, event, input);
      if (control?.choices?.includes(value) === false) return undefined;
      if (control)
        return this.drawings.act(event, input, engineContext(this.#engine.newRoot()), {
          signal: this.#signal,
        });
    }
    return reject(`no control "${String(element)}" of ${String(plugin)} is drawn`);
  }
}
