// An isolate has no AsyncLocalStorage. All code here is compiled without native `await`, so carrying the
// scope from where `then` is called to where its callback runs is enough.
import type { Scope } from '../messages.ts';

let current: Scope = { task: 0 };

export const currentScope = (): Scope => current;

/** The scope of code that no `then` or timer leads to. */
export function beginTurn(scope: Scope): void {
  current = scope;
}

export function inScope<T>(scope: Scope, run: () => T): T {
  const outer = current;
  current = scope;
  try {
    return run();
  } finally {
    current = outer;
  }
}

export function carryScopeThroughPromises(): void {
  // oxlint-disable-next-line typescript/unbound-method
  const nativeThen = Promise.prototype.then;
  const bind = (callback: unknown, scope: Scope): never =>
    (typeof callback === 'function'
      ? (value: unknown) => inScope(scope, () => callback(value))
      : callback) as never;
  // oxlint-disable-next-line unicorn/no-thenable
  Promise.prototype.then = function then(this: Promise<unknown>, onValue: unknown, onError: unknown) {
    return nativeThen.call(this, bind(onValue, current), bind(onError, current));
  } as typeof nativeThen;
}
