// The remote mods' panes on this screen.
import { asData, type Data } from '../../../policy/shapes.ts';
import { messageOf } from '../../sdk/errors.ts';
import type { ServerRequest, SessionView } from '../../sdk/types.ts';
import type { Call } from './engine.ts';
import type { Names } from './names.ts';

export const PANE_METHODS = ['ui.open', 'ui.close', 'ui.panes'];

export class Panes {
  /** Those that were opened since the person last acted. */
  readonly #recent = new Map<string, Data>();
  /** Those that the person has closed, until the feed says so too. */
  readonly #closedHere = new Set<string>();
  readonly #call: Call;
  /** The mod that opened each. */
  readonly #owners: Map<string, string>;

  constructor(call: Call, { panes }: Names) {
    this.#call = call;
    this.#owners = panes;
  }

  /**
   * Makes a mod's call within the hook that it answers. Claude Code places a pane at any width only if that is
   * the person's own command, prompt or press.
   */
  async serve({ event, input, mod = '' }: ServerRequest, signal: AbortSignal): Promise<unknown> {
    const id = String(input.id);
    if (event === 'ui.close') return this.#owners.get(id) === mod ? this.close(input) : undefined;
    if (event === 'ui.panes')
      return (await this.#list()).filter((pane) => this.#owners.get(String(pane.id)) === mod);
    const isNew = !this.#owners.has(id);
    const giveUp = (): void => void this.close({ id }).catch(() => {});
    if (input.wait) signal.addEventListener('abort', giveUp);
    try {
      const opened = await this.open(mod, input);
      if (input.wait) this.#owners.delete(id);
      return opened;
    } catch (error) {
      if (isNew) this.#owners.delete(id);
      // After an error the server would answer by itself, and call the pane placed.
      return { deny: messageOf(error) };
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  async open(mod: string, pane: Data): Promise<unknown> {
    this.#owners.set(String(pane.id), mod);
    return this.#call('ui.open', pane);
  }

  async close({ id, value }: Data): Promise<void> {
    if (this.#owners.delete(String(id)))
      await this.#call('ui.close', value === undefined ? { id } : { id, value });
  }

  /** Follows an item of the feed. What was requested of this client is done by `serve`. */
  async follow(mod: string, event: string, input: Data, isRequested = false): Promise<void> {
    const { wait: _wait, ...pane } = input;
    if (event === 'ui.open') this.#recent.set(String(pane.id), { ...pane, mod });
    else this.#recent.delete(String(pane.id));
    // With no mod, it is the echo of a close that the person made here, and the id may be open again by now.
    if (isRequested || (mod === '' && this.#closedHere.delete(String(pane.id)))) return;
    await (event === 'ui.open' ? this.open(mod, pane) : this.close(pane));
  }

  noteClosed(id: string): void {
    if (this.#owners.delete(id)) this.#closedHere.add(id);
  }

  /** Brings the panes in line with the server's, after items of the feed were missed. */
  async restore(panes: SessionView['panes']): Promise<void> {
    const changes: Promise<unknown>[] = [];
    for (const id of this.#owners.keys())
      if (!panes.some((pane) => pane.id === id)) changes.push(this.close({ id }));
    for (const { mod, isFocused: _isFocused, focus: _focus, wait: _wait, ...pane } of panes)
      if (!this.#owners.has(String(pane.id))) changes.push(this.open(String(mod), pane));
    await Promise.allSettled(changes);
  }

  /** An open that a command or a press did not wait for is served after it, so it is made again from here. */
  async asAnswer<T>(act: () => Promise<T>): Promise<T> {
    this.#recent.clear();
    const outcome = await act();
    const here = this.#recent.size > 0 ? await this.#list() : [];
    for (const [id, { mod, ...pane }] of this.#recent)
      if (!asData(here.find((one) => one.id === id)).isPlaced)
        await this.open(String(mod), pane).catch(() => {});
    this.#recent.clear();
    return outcome;
  }

  #list(): Promise<Data[]> {
    return this.#call('ui.panes');
  }
}
