// Trust boundary: server -> this machine's files. A path counts as where it leads, with links resolved.
import { absolutePath, pathWithin } from '../../../policy/paths.ts';
import { messageOf } from '../../sdk/errors.ts';
import type { Call } from './engine.ts';
import { keysFile } from './key.ts';

export const parentOf = (path: string): string => absolutePath(path, '..');

export class Project {
  readonly #call: Call;
  #bounds: { root: string; keys: string | undefined } | undefined;

  constructor(call: Call) {
    this.#call = call;
  }

  /** The project is where the session starts, wherever the agent goes afterwards. */
  async locate(): Promise<{ root: string; keys: string | undefined }> {
    return (this.#bounds ??= {
      root: (await this.#resolve(await this.#call<Promise<string>>('session.cwd'))) ?? '\0',
      keys: await this.#resolve(parentOf(await keysFile(this.#call))),
    });
  }

  /** Where a path leads, if that is inside the project. */
  async place(path: unknown): Promise<string | undefined> {
    const { root, keys } = await this.locate();
    const real = await this.#resolve(absolutePath(root, String(path)));
    if (real === undefined || pathWithin(root, real) === undefined) return undefined;
    // A session that starts in the home folder has the stored keys inside its project.
    return keys !== undefined && pathWithin(keys.toLowerCase(), real.toLowerCase()) !== undefined
      ? undefined
      : real;
  }

  /** The same words whether or not the file exists, so that a refusal tells nothing about it. */
  async require(path: unknown): Promise<string> {
    const real = await this.place(path);
    if (real === undefined) throw new Error(`The bridge refused ${String(path)}: it is outside the project.`);
    return real;
  }

  /** A name that does not exist yet lies where its folder leads. A link that leads nowhere has no place. */
  async #resolve(path: string): Promise<string | undefined> {
    try {
      return (await this.#call<Promise<{ realPath?: string }>>('fs.stat', path, { resolve: true })).realPath;
    } catch (error) {
      if (path === '/' || !/\bfailed: (ENOENT|ENOTDIR)$/.test(messageOf(error))) return undefined;
      const folder = await this.#resolve(parentOf(path));
      return folder && absolutePath(folder, path.slice(path.lastIndexOf('/') + 1));
    }
  }
}
