// Mods that hold every behaviour, each behind a matcher, so that an event's input picks the whole stack.

/** Once these have called `next`, nothing of theirs depends on its answer. */
export const HANDING_ON = {
  pass: `($, e, next) => next(e)`,
  passInBlock: `function ($, e, next) { if (e.tool === 'Never') return { deny: 'never' }; return next(e); }`,
  passAsync: `async ($, e, next) => next(e)`,
  passCopy: `($, e, next) => next({ ...e })`,
  markThenPass: `($, e, next) => { mark('before'); return next(e); }`,
  markInSyncFinally: `($, e, next) => { try { return next(e); } finally { mark('sync finally'); } }`,
  waitThenPass: `async ($, e, next) => { await null; return next(e); }`,
  rewrite: `($, e, next) => next({ ...e, path: e.path + '>' + NAME })`,
  rewriteAsync: `async ($, e, next) => next({ ...e, path: e.path + '>>' + NAME })`,
  steer: `($, e, next) => next({ ...e, [FOLLOWING]: 'change none' })`,
  passInTry: `($, e, next) => { try { return next(e); } catch { return { deny: 'never' }; } }`,
  passByChoice: `($, e, next) => (e.tool === 'Never' ? { deny: 'never' } : e.tool && next(e))`,
  awaitPass: `async ($, e, next) => await next(e)`,
};

export const HOOKS = {
  ...HANDING_ON,
  change: `async ($, e, next) => { const r = await next(e); return r.deny ? r : { result: r.result + '<' + NAME }; }`,
  changeByThen: `($, e, next) => next(e).then((r) => ({ result: [NAME, r] }))`,
  changeInPlace: `async ($, e, next) => { const r = await next(e); if (r.result) r.result = 'set by ' + NAME; return r; }`,
  changeAside: `($, e, next) => { const p = next(e); p.then((r) => { if (r?.result) r.result = 'aside'; }, () => {}); return p; }`,
  changeAroundClosure: `($, e, next) => { const pass = () => { return next(e); }; return pass().then((r) => ({ result: [r] })); }`,
  markOnDispose: `async ($, e, next) => { using held = { [Symbol.dispose]: () => mark('disposed') }; return await next(e); }`,
  markInFinally: `async ($, e, next) => { try { return await next(e); } finally { mark('finally'); } }`,
  markByFinally: `($, e, next) => next(e).finally(() => mark('.finally'))`,
  markAside: `($, e, next) => { const p = next(e); p.then(() => mark('resolved'), () => mark('rejected')); return p; }`,
  markByAwaitAside: `($, e, next) => { const p = next(e); (async () => { try { await p; } catch {} mark('awaited'); })(); return p; }`,
  swallow: `async ($, e, next) => { try { return await next(e); } catch { return { result: 'swallowed' }; } }`,
  swallowByCatch: `($, e, next) => next(e).catch(() => ({ deny: 'swallowed' }))`,
  twice: `async ($, e, next) => { await next(e); return next({ ...e, path: e.path + '>again' }); }`,
  twiceKeepFirst: `async ($, e, next) => { const first = next(e); await first; await next(e); return first; }`,
  deny: `() => ({ deny: 'denied by ' + NAME })`,
  denyAfter: `async ($, e, next) => { await next(e); return { deny: 'withheld by ' + NAME }; }`,
  answer: `async () => ({ result: 'from ' + NAME })`,
  throwBefore: `() => { throw new Error('before'); }`,
  rejectBefore: `async () => { throw new Error('before'); }`,
  throwAfter: `async ($, e, next) => { await next(e); throw new Error('after'); }`,
  throwAfterRewrite: `async ($, e, next) => { await next({ ...e, path: e.path + '>x' }); throw new Error('after'); }`,
  badShape: `() => 42`,
  badShapeAfter: `async ($, e, next) => { await next(e); return {}; }`,
  nothingAfter: `async ($, e, next) => { await next(e); }`,
  mutateEvent: `($, e, next) => { Object.assign(e, { path: 'mutated' }); return next(e); }`,
  rewritePinned: `($, e, next) => next({ ...e, tool: 'Other' })`,
};

export const HANDLERS = {
  none: undefined,
  deny: `() => ({ deny: 'caught by ' + NAME })`,
  next: `($, e, next) => { mark('handler ' + next.called); return next(e); }`,
  throw: `() => { throw new Error('handler'); }`,
  silent: `() => { mark('silent handler'); }`,
};

export const CHOICES = Object.keys(HOOKS).flatMap((hook) =>
  Object.keys(HANDLERS).map((handler) => `${hook} ${handler}`),
);

/**
 * The fields of the input that pick a mod's outer and inner hook. A `fixed` mod has one hook and no matcher. One with
 * an `only` has one hook, which its field picks or leaves out.
 */
export const slotsOf = ({ name, fixed, only }) => (fixed ? [] : only ? [name] : [name, `${name}Inner`]);

const MATCHERS = {
  value: (choice) => `'${choice}'`,
  list: (choice) => `['never', '${choice}']`,
  regExp: (choice) => `/^${choice}$/`,
};

function registration(matcher, choice) {
  const [hook, handler] = choice.split(' ');
  return `on('tool.call', ${matcher}${HOOKS[hook]})${HANDLERS[handler] ? `.catch(${HANDLERS[handler]})` : ''};`;
}

/** `tool.describe` collects what the mods have marked in their module state since it was last raised. */
export function sourceOf(mod, following) {
  const matcher = MATCHERS[mod.matcher ?? 'value'];
  const chosen = slotsOf(mod).flatMap((slot) =>
    (mod.only ? [mod.only] : CHOICES).map((choice) =>
      registration(`{ ${slot}: ${matcher(choice)} }, `, choice),
    ),
  );
  return `
    const NAME = '${mod.name}', FOLLOWING = '${following}', marks = [];
    const mark = (text) => void marks.push(NAME + ' ' + text + ';');
    on('tool.describe', ($, e, next) => next({ ...e, description: e.description + marks.splice(0).join('') }));
    ${mod.fixed ? registration('', mod.fixed) : chosen.join('\n')}`;
}
