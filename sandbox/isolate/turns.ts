import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';
import { admitTurn } from './admission.ts';
import { after } from './clock.ts';
import type { Isolate } from './isolate.ts';
import { meter } from './meter.ts';
import type { Task } from './task.ts';

interface Turn {
  text: string;
  /** The task that pays for it. With none, or one that has ended, it has a hook's budget to itself. */
  task: Task | undefined;
  /** Whether it starts its task, and so is pointless once that has ended. */
  isFirst: boolean;
}

export interface TurnEvents {
  onLost(reason: string): void;
  onStuck(): void;
}

let busyQueues = 0;

/** Whether no isolate of this process has a turn running or waiting. */
export const isEveryIsolateIdle = (): boolean => busyQueues === 0;

/** Gives an isolate one turn at a time, and ends it when a turn will not end. */
export class TurnQueue {
  /** Resolves when the turn that is running has ended. */
  current = Promise.resolve();
  readonly #isolate: Isolate;
  readonly #mod: string;
  readonly #events: TurnEvents;
  #waiting: Turn[] = [];
  #isBusy = false;
  #working = Promise.resolve();
  #isClosed = false;
  #stuckTimer: NodeJS.Timeout | undefined;

  constructor(isolate: Isolate, mod: string, events: TurnEvents) {
    this.#mod = mod;
    this.#isolate = isolate;
    this.#events = events;
  }

  add(turn: Turn): void {
    if (this.#isClosed) return;
    turn.task?.clock.beginWait();
    this.#waiting.push(turn);
    if (!this.#isBusy) this.#working = this.#work();
  }

  /** Resolves when no turn is left, or there has been time to end one that would not. */
  idle(): Promise<unknown> {
    const patienceMs = LIMITS.turnGraceMs + LIMITS.stuckThreadMs;
    return Promise.race([this.#working, sleep(patienceMs, null, { ref: false })]);
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#waiting = [];
    this.#isolate.dispose();
    // Some built-ins never look at the flag that `dispose` sets.
    if (this.#isBusy) this.#stuckTimer = setTimeout(() => this.#events.onStuck(), LIMITS.stuckThreadMs);
  }

  async #work(): Promise<void> {
    this.#isBusy = true;
    busyQueues++;
    while (this.#waiting.length > 0) {
      const leave = await admitTurn();
      const turn = this.#waiting.shift();
      if (turn) await (this.current = this.#take(turn));
      leave();
    }
    busyQueues--;
    this.#isBusy = false;
    clearTimeout(this.#stuckTimer);
  }

  async #take({ text, task: payer, isFirst }: Turn): Promise<void> {
    const task = payer?.isOpen ? payer : undefined;
    if (isFirst && !task) return;
    task?.beginTurn();
    const endTurn = meter.beginTurn(this.#mod);
    const remainingMs = task?.clock.remainingMs ?? LIMITS.hookMs;
    let isOver = false;
    const check = (): void => {
      if (!isOver) this.#events.onLost('its code kept running after its time was up');
    };
    // If it was this thread that was held up, the turn's end is waiting to be polled.
    const overdue = after(remainingMs + LIMITS.turnGraceMs, () => setImmediate(check));
    try {
      await this.#isolate.enter(text, task?.id ?? 0, remainingMs);
    } catch (error) {
      const isMemory = messageOf(error).includes('memory limit');
      this.#events.onLost(
        isMemory ? `it went over the ${LIMITS.isolateMemoryMiB} MiB memory limit` : messageOf(error),
      );
    }
    isOver = true;
    endTurn();
    clearTimeout(overdue);
    task?.clock.setInTurn(false);
  }
}
