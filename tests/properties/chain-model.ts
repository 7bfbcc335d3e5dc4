// What a chain of `tool.call` hooks must do, with no isolates, clocks or shortcuts.
import { compileFunction } from 'node:vm';
import { refusalReason } from '../../policy/failures.ts';
import { HANDING_ON, HANDLERS, HOOKS, slotsOf } from './chain-mods.ts';

const isResult = (value) => typeof value?.deny === 'string' || value?.result !== undefined;
const requireAnswer = (value) => value ?? Promise.reject(new Error('the hook beneath returned nothing'));
const refuses = ({ tier, onFailure }) => (onFailure ? onFailure === 'deny' : tier !== 'user');

export const followingOf = (mods, at) => mods[at + 1]?.name ?? 'nobody';

/** `core` gets each input that passes every mod, and may throw. */
export async function runModel(mods, input, core) {
  const failures: string[] = [];
  const reached: any[] = [];
  const marks: string[][] = mods.map(() => []);
  /** Whether, when core was first reached, no mod needed its answer. */
  let mayHandOver;

  async function descend(at, e, trace, isAwaited) {
    const mod = mods[at];
    if (!mod) {
      mayHandOver ??= !isAwaited;
      reached.push(e);
      return core(e);
    }
    const choices = [mod.fixed, ...slotsOf(mod).map((slot) => e[slot])].filter(Boolean);
    if (choices.length === 0) return descend(at + 1, e, trace, isAwaited);

    const hooks = choices.map((choice) => choice.split(' ')[0]);
    const handler = choices.map((choice) => HANDLERS[choice.split(' ')[1]]).find(Boolean);
    const mark = (text) => void marks[at]!.push(`${mod.name} ${text};`);
    const run = async (source, given, next) =>
      compileFunction(`return ${source}`, ['NAME', 'FOLLOWING', 'mark'])(
        mod.name,
        followingOf(mods, at),
        mark,
      )(undefined, given, next);

    let last;
    function go(given, awaits) {
      if (given.tool !== e.tool) return Promise.reject(new Error('pinned'));
      const call: any = (last = { trace: [] });
      call.result = descend(at + 1, Object.freeze({ ...given }), call.trace, isAwaited || awaits);
      call.result.catch(() => (call.isRejected = true));
      return call.result.then(structuredClone);
    }
    const awaits = handler !== undefined || hooks.some((hook) => !(hook in HANDING_ON));
    const enter = (position, given) =>
      position < hooks.length
        ? run(HOOKS[hooks[position]], given, (onward) => enter(position + 1, onward).then(requireAnswer))
        : go(given, awaits);

    async function settle() {
      const answer = await enter(0, e).catch(() => {});
      if (isResult(answer)) return ['returned', answer];

      const replay = Object.assign((given) => last?.result ?? go(given, true), { called: Boolean(last) });
      const caught = handler && (await run(handler, e, replay).catch(() => {}));
      if (!isResult(caught) && last?.isRejected) await last.result;
      const outcome = isResult(caught) ? 'caught' : refuses(mod) ? 'refused' : last ? 'kept' : 'skipped';
      failures.push(`${mod.name} throw ${outcome}`);
      if (outcome === 'caught') return [outcome, caught];
      if (outcome === 'refused') return [outcome, { deny: refusalReason(mod.name, 'throw', Boolean(last)) }];
      return [outcome, await (last?.result ?? go(e, false))];
    }

    let outcome = 'rejected';
    try {
      const settled = await settle();
      outcome = settled[0];
      return settled[1];
    } finally {
      trace.push(`${mod.name} ${outcome}`, ...(last?.trace ?? []));
    }
  }

  const trace: string[] = [];
  const ending = await descend(0, Object.freeze({ ...input }), trace, false).then(
    (result) => ({ status: 'done', result }),
    () => ({ status: 'error', result: undefined }),
  );
  return { ...ending, reached, failures, trace, marks: marks.flat().join(''), mayHandOver };
}
