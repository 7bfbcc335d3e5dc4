import { clearScreenDown, createInterface, cursorTo, type Interface, moveCursor } from 'node:readline';
import { styleText } from 'node:util';
import { printable } from '../terminal.ts';

export type Style = Parameters<typeof styleText>[0];

/** Lines from a person or a pipe, and output that never lands in the middle of one being typed. */
export class Prompt {
  readonly #isTerminal = process.stdin.isTTY && process.stdout.isTTY;
  readonly #lines: Interface;
  readonly #typedAhead: string[] = [];
  /** The last to ask is answered first: a mod's question comes before the next event. */
  readonly #askers: { label: string; answer: (line: string | undefined) => void }[] = [];
  #isClosed = false;

  constructor(complete: (line: string) => string[], onInterrupt: () => void) {
    this.#lines = createInterface({
      input: process.stdin,
      output: process.stdout,
      terminal: this.#isTerminal,
      prompt: '',
      completer: (line: string) => [complete(line), line],
    });
    this.#lines.on('SIGINT', () => {
      if (this.#lines.line === '') return onInterrupt();
      for (const name of ['e', 'u']) this.#lines.write(null, { ctrl: true, name });
    });
    this.#lines.on('line', (line) => {
      const asker = this.#askers.pop();
      if (!asker) return void this.#typedAhead.push(line);
      if (!this.#isTerminal) this.print(asker.label + line);
      asker.answer(line);
      this.#redraw();
    });
    this.#lines.on('close', () => {
      this.#isClosed = true;
      this.#erase();
      for (const { answer } of this.#askers.splice(0)) answer(undefined);
    });
  }

  /** Resolves to `undefined` at the end of the input, or when `signal` aborts. */
  async ask(label: string, signal?: AbortSignal): Promise<string | undefined> {
    const ready = this.#typedAhead.shift();
    if (ready !== undefined) this.print(label + ready);
    if (ready !== undefined || this.#isClosed) return ready;
    return new Promise((answer) => {
      const asker = { label, answer };
      this.#askers.push(asker);
      this.#redraw();
      signal?.addEventListener('abort', () => {
        if (this.#askers.includes(asker)) this.#askers.splice(this.#askers.indexOf(asker), 1);
        answer(undefined);
        this.#redraw();
      });
    });
  }

  readonly print = (text: string, style?: Style): void => {
    this.#erase();
    console.log(style ? styleText(style, printable(text)) : printable(text));
    // readline draws from as many rows up as its line took before.
    if (this.#isTerminal && !this.#isClosed)
      process.stdout.write('\n'.repeat(this.#lines.getCursorPos().rows));
    this.#redraw();
  };

  close(): void {
    this.#typedAhead.length = 0;
    this.#lines.close();
  }

  #erase(): void {
    if (!this.#isTerminal) return;
    // A long line that is being typed has wrapped.
    moveCursor(process.stdout, 0, this.#isClosed ? 0 : -this.#lines.getCursorPos().rows);
    cursorTo(process.stdout, 0);
    clearScreenDown(process.stdout);
  }

  #redraw(): void {
    if (!this.#isTerminal || this.#isClosed) return;
    this.#lines.setPrompt(this.#askers.at(-1)?.label ?? '');
    this.#lines.prompt(true);
  }
}
