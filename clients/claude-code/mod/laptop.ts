// Trust boundary: server -> this machine. The server has checked the mod's grants; `allow` has the last word.
import { type Grants, isGranted, needOf } from '../../../policy/grants.ts';
import { LIMITS } from '../../../policy/limits.ts';
import { pick } from '../../../policy/method-inputs.ts';
import { absolutePath } from '../../../policy/paths.ts';
import { asData, type Data, withoutUndefined } from '../../../policy/shapes.ts';
import { messageOf } from '../../sdk/errors.ts';
import { isLocalhost, readAllow } from '../options.ts';
import type { Call } from './engine.ts';
import { parentOf, Project } from './project.ts';

/** Variables that decide which program a name stands for, or load code into it. */
const LOADING_VARIABLE = /^(PATH$|LD_|DYLD_)/;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

const only = (source: unknown, ...keys: string[]): Data => withoutUndefined(pick(source, ...keys));

/** This machine's files, processes, environment and localhost, as far as remote mods may have them. */
export class Laptop {
  readonly allow: Grants = {};
  /** What is wrong with the option, which then allows nothing. */
  readonly problem: string | undefined;
  readonly project: Project;
  readonly #call: Call;

  constructor(call: Call, allow: string) {
    this.#call = call;
    this.project = new Project(call);
    try {
      this.allow = readAllow(allow);
    } catch (error) {
      this.problem = messageOf(error);
    }
  }

  require(method: string, input: Data): void {
    const need = needOf(method, input);
    if (!need || isGranted(this.allow, need)) return;
    const wanted = JSON.stringify({ [need.kind]: need.target === undefined ? true : [need.target] });
    throw new Error(`The bridge refused this: its allow option lacks ${wanted}.`);
  }

  async files(method: string, input: Data): Promise<unknown> {
    const call = this.#call;
    if (method === 'fs.ancestors') return this.#ancestors(input);
    if (method === 'fs.copy') this.require('fs.read', input);
    if (method === 'fs.copy' || method === 'fs.rename')
      return call(method, await this.#entry(input.from), await this.#entry(input.to));
    if (method === 'fs.remove') return call(method, await this.#entry(input.path));
    if (method === 'fs.stat') return call(method, await this.#entry(input.path), only(input, 'resolve'));
    const path = await this.project.require(input.path);
    if (method === 'fs.read') return call(method, path, only(input, 'as', 'offset', 'length'));
    if (method !== 'fs.write') return call(method, path);
    const data = input.base64 === undefined ? input.text : only(input, 'base64');
    return call(method, path, data, ...(input.ifVersion === undefined ? [] : [only(input, 'ifVersion')]));
  }

  async process(method: string, input: Data): Promise<unknown> {
    const launch = method === 'process.run' ? asData(input.init) : input;
    for (const name of Object.keys(asData(launch.env)))
      if (LOADING_VARIABLE.test(name)) this.require('env.set', { name });
    const cwd = await this.project.require(launch.cwd ?? '.');
    return method === 'process.run'
      ? this.#call(method, input.argv, { ...only(launch, 'env', 'stdin', 'timeoutMs', 'sandbox'), cwd })
      : this.#call(method, { ...only(launch, 'argv', 'env', 'input', 'sandbox'), cwd });
  }

  /** `$.env.get` takes only a name that stands in the source, and `allow` may name any. */
  async env(method: string, { name, value }: Data): Promise<unknown> {
    if (!/^[A-Za-z_]\w*$/.test(String(name)))
      throw new Error(`${String(name)} is not the name of a variable.`);
    if (method === 'env.set') return this.#call(`env.set ${String(name)}`, value);
    const { exitCode, stdout } = asData(await this.#call('process.run', ['printenv', name]));
    return exitCode === 0 ? String(stdout).replace(/\n$/, '') : undefined;
  }

  /** Redirects are followed here, since each hop must be allowed. */
  async http({ url: given, init: asked }: Data): Promise<unknown> {
    let url = new URL(String(given));
    let init = only(asked, 'method', 'headers', 'body', 'timeoutMs');
    for (let hops = 0; hops <= LIMITS.fetchRedirects; hops++) {
      if (!isLocalhost(url))
        throw new Error(`The bridge refused ${url.host}: it fetches from localhost only.`);
      this.require('http.fetch', { url: url.href });
      const reply = asData(await this.#call('http.fetch', url.href, { ...init, redirect: 'manual' }));
      const { location } = asData(reply.headers);
      const isRedirect = REDIRECTS.has(reply.status as number) && typeof location === 'string';
      if (!isRedirect || asData(asked).redirect === 'manual') return reply;
      const next = new URL(location, url);
      if (next.origin !== url.origin) init = only(init, 'method', 'body', 'timeoutMs');
      if ((reply.status as number) < 307) init = only(init, 'headers', 'timeoutMs');
      url = next;
    }
    throw new Error(`${String(given)} redirects more than ${LIMITS.fetchRedirects} times.`);
  }

  /** For a call on the name itself, which may be a link: both it and what it leads to must be inside. */
  async #entry(given: unknown): Promise<string> {
    const { root } = await this.project.locate();
    const path = absolutePath(root, String(given));
    if ((await this.project.require(path)) !== root) await this.project.require(parentOf(path));
    else if ((await this.project.place(parentOf(path))) === undefined) return root;
    return path;
  }

  async #ancestors(input: Data): Promise<unknown[]> {
    const found = await this.#call<Promise<{ parts: Data[] }[]>>(
      'fs.ancestors',
      only(input, 'names', 'of', 'below'),
    );
    const places = await Promise.all(
      found.map(({ parts }) => Promise.all(parts.map(({ path }) => this.project.place(path)))),
    );
    return found.filter((_, index) => !places[index]?.includes(undefined));
  }
}
