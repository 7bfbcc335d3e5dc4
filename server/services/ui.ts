// What mods show. The server keeps what stays on screen, and the feed carries it all to clients.
import { asData, type Data } from '../../policy/shapes.ts';
import { LIMITS } from '../../policy/limits.ts';
import type { Services, SessionCall } from './session-services.ts';

/** A mod that shows an error may be quoting its own secret. */
const shown = (input: Data, { session }: SessionCall): Data =>
  typeof input.text === 'string' ? { ...input, text: session.tenant.hideSecrets(input.text) } : input;

export function show(input: Data, call: SessionCall): undefined {
  call.session.feed.add('ui', { mod: call.mod.name, event: call.method, input: shown(input, call) });
}

const hasSurface = ({ session }: SessionCall): boolean => session.surfaces.length > 0;

function focusPane({ additions }: SessionCall['session'], id: unknown): void {
  for (const pane of additions.list('panes')) pane.isFocused = pane.id === id;
}

export const UI: Services = {
  'ui.log': show,
  'ui.notice': show,
  'ui.invalidate': show,
  'ui.toast': (input, call) => show({ timeoutMs: LIMITS.toastMs, ...input }, call),
  'ui.status'(input, call) {
    const { additions } = call.session;
    const mod = call.mod.name;
    if (input.text === undefined) additions.delete('statuses', mod);
    else additions.set('statuses', mod, { mod, text: shown(input, call).text });
    show(input, call);
  },
  'ui.notify'(input, call) {
    if (!hasSurface(call)) return { isSent: false, reason: 'no-surface' };
    show(input, call);
    return { isSent: true, channel: 'client' };
  },
  'ui.open'(input, call) {
    const { additions } = call.session;
    const isFocused = input.focus === true;
    additions.set('panes', String(input.id), { title: input.id, ...input, isFocused, mod: call.mod.name });
    if (isFocused) focusPane(call.session, input.id);
    show(input, call);
    return hasSurface(call)
      ? { isPlaced: true }
      : { isPlaced: false, reason: 'No client that draws is attached.' };
  },
  'ui.close'(input, call) {
    if (call.session.additions.delete('panes', String(input.id), call.mod.name)) show(input, call);
  },
  'ui.panes'(_, call) {
    const isPlaced = hasSurface(call);
    const own = call.session.additions.list('panes').filter(({ mod }) => mod === call.mod.name);
    return own.map(({ id, title, isFocused }) => ({ id, title, isShown: isPlaced, isFocused, isPlaced }));
  },
  async 'ui.focus'(input, call) {
    const result = await call.toClient();
    if (asData(result).deny === undefined) focusPane(call.session, input.requestId);
    return result;
  },
  'ui.blit'(input, call) {
    if (!hasSurface(call)) return { deny: 'No client that draws is attached.' };
    show(input, call);
    return {};
  },
};
