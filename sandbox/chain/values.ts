// What a `$` call resolves to, given the answer of its event.
import { ModhostError } from '../../policy/errors.ts';
import type { MethodForm } from '../../policy/methods.ts';
import { asData, type Data, ownValue } from '../../policy/shapes.ts';

type ToValue = (answer: Data, args: readonly unknown[]) => unknown;

function reject(method: string, reason: unknown): never {
  throw new ModhostError('CALL_FAILED', `$.${method}: ${String(reason)}`);
}

const SPECIAL: Record<string, ToValue> = {
  'ui.ask'({ deny, result, isError, text }, [question]) {
    const answer = ownValue(asData(asData(result).answers), String(question));
    if (typeof answer === 'string') return answer;
    return reject('ui.ask', deny ?? (isError === true ? text : undefined) ?? 'the question was not answered');
  },
  'prompt.fill': (answer) => ({ text: '', cursor: 0, ...answer }),
  'store.get': ({ value, version = value === undefined ? 0 : 1 }, [, options]) =>
    asData(options).isVersioned === true ? { value, version } : value,
  'settings.read'({ value }, [request]) {
    const { key } = asData(request);
    return typeof key === 'string' ? ownValue(asData(value), key) : value;
  },
};

export function valueOf(
  method: string,
  form: MethodForm,
  result: unknown,
  args: readonly unknown[],
): unknown {
  const answer = asData(result);
  if (form !== 'event' && answer.deny !== undefined) reject(method, answer.deny);
  const special = ownValue(SPECIAL, method);
  if (special) return special(answer, args);
  return form === 'event' ? result : answer.value;
}
