import type { ModuleFactory } from '../bundle.ts';
import { decodeTrusted } from '../codec.ts';
import type { HostMessage, Work } from '../messages.ts';
import { Fragment, h } from './drawing/jsx.ts';
import { installEnvironment } from './environment/install.ts';
import { connect, log, receiveReply, reportError, resetTurnAllowance } from './port.ts';
import { beginTurn, carryScopeThroughPromises } from './scope.ts';
import { findTask, runTask, type Task } from './tasks.ts';

/** What an isolate is for: a mod, a Client module or a test file. */
export interface Role {
  globals: Record<string, unknown>;
  /** `module` comes with the work that loads it. */
  perform(work: Work, task: Task, module: ModuleFactory): unknown;
  notice(message: HostMessage): void;
}

/** The one way into the isolate. `task` is the one that this turn is charged to. */
export type Entry = (text: string, task: number, remainingMs: number, module: ModuleFactory) => void;

export function start(role: Role, exit: (text: string) => void, randomSeed: string): Entry {
  connect(exit);
  carryScopeThroughPromises();
  installEnvironment({ globals: { h, Fragment, ...role.globals }, randomSeed, log, reportError });

  return (text, charged, remainingMs, module) => {
    resetTurnAllowance();
    const message = decodeTrusted(text) as HostMessage;
    const task = findTask(charged);
    if (task) task.remainingMs = remainingMs;
    switch (message.type) {
      case 'run':
        return runTask(message, (work, started) => role.perform(work, started, module));
      case 'reply':
        return receiveReply(message.id, message.value, message.error);
      case 'abort':
        beginTurn({ task: message.task });
        return findTask(message.task)?.abort(message.goesOn);
      default:
        return role.notice(message);
    }
  };
}
