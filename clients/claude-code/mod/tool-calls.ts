// What the bridge remembers of a tool call from its start until its row is in the conversation.
import { asData, type Data, isSame } from '../../../policy/shapes.ts';
import type { Listens } from './listens.ts';

const REMEMBERED_CALLS = 1024;

interface ToolCall {
  /** What the server said that its mods hook, as it took this call. */
  listens?: Listens;
  /** Set if the server was away for it, and `onUnreachable` let it go on. */
  isUnchecked?: boolean;
  /** Set if a mod or the bridge kept it from running. */
  isStopped?: boolean;
  /** What the model is to read in place of the result. */
  text?: string;
}

const textOf = (value: unknown): string =>
  typeof value === 'string' ? value : (JSON.stringify(value) ?? '');

const blocksOf = (row: Data): Data[] => [asData(row.message).content].flat().map(asData);

export const resultsIn = (row: Data): Data[] => blocksOf(row).filter(({ type }) => type === 'tool_result');

/** The events that can refuse a tool call from within it. */
export const isCheck = (event: string): boolean => event === 'tool.check' || event === 'classic.PreToolUse';

export class ToolCalls {
  readonly #calls = new Map<unknown, ToolCall>();

  find(id: unknown): ToolCall | undefined {
    return this.#calls.get(id);
  }

  forget(id: unknown): void {
    this.#calls.delete(id);
  }

  note(id: unknown, facts: ToolCall): void {
    if (id === undefined) return;
    this.#calls.set(id, { ...this.#calls.get(id), ...facts });
    if (this.#calls.size > REMEMBERED_CALLS) this.#calls.delete(this.#calls.keys().next().value);
  }

  /** The calls whose results a row holds. */
  inRow(row: Data): (ToolCall | undefined)[] {
    return resultsIn(row).map(({ tool_use_id }) => this.find(tool_use_id));
  }

  /**
   * Puts what the mods made of a tool's result into a form that Claude Code acts on. It refuses a changed
   * result of a call that failed, and it ignores a changed `text`: either way the model would not read theirs.
   */
  settle(id: unknown, original: Data, changed: Data): Data {
    if (changed.deny !== undefined) return changed;
    const isNewResult = !isSame(changed.result, original.result);
    const text =
      typeof changed.text === 'string' && changed.text !== original.text ? changed.text : undefined;
    if (changed.isError === true && (isNewResult || text !== undefined))
      return { deny: text ?? textOf(changed.result) };
    if (!isNewResult && text !== undefined) this.note(id, { text });
    if (!isNewResult) return changed;
    // `ref` and `text` stand for the original.
    const { ref: _ref, text: _text, ...rest } = changed;
    return rest;
  }

  /** A row, with the text that `settle` kept for it. */
  redacted(row: Data): Data {
    if (!this.inRow(row).some((call) => call?.text !== undefined)) return row;
    const content = blocksOf(row).map((block) => {
      const text = block.type === 'tool_result' ? this.find(block.tool_use_id)?.text : undefined;
      return text === undefined ? block : { ...block, content: text };
    });
    return { ...row, message: { ...asData(row.message), content } };
  }
}
