import { until } from '../support/server.ts';

/** A hook that runs the named expression and answers with its value or error. On this event a mod may catch a refusal. */
export const commandsFor = (expressions) => `
  on('turn.complete', async ($, e) => {
    const collect = async (stream) => {
      const chunks = [];
      for await (const chunk of stream) chunks.push(chunk);
      return { chunks, result: await stream.result };
    };
    const commands = {
      ${Object.entries(expressions)
        .map(([name, expression]) => `${JSON.stringify(name)}: async (given) => (${String(expression)}),`)
        .join('\n')}
    };
    const outcome = await commands[e.kind](JSON.parse(e.answer)).then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    return { text: JSON.stringify(outcome) };
  });`;

export const startCommand = (session, command, given?) =>
  session.raise('turn.complete', { kind: command, answer: JSON.stringify(given ?? null) });

export const outcomeOf = (step) => JSON.parse(step.result.text);

export const runCommand = async (session, command, given?, serve?) =>
  outcomeOf(await session.finish(await startCommand(session, command, given), serve));

export const itemsOf = async (session, type) => (await session.feed()).filter((item) => item.type === type);

export const waitForItem = (session, type, isWanted = (_item): any => true) =>
  until(async () => (await itemsOf(session, type)).find(isWanted));

export const nodesOf = (tree) =>
  typeof tree === 'string' ? [] : [tree, ...(tree.children ?? []).flatMap(nodesOf)];

export const textOf = (tree) =>
  typeof tree === 'string' ? tree : (tree.children ?? []).map(textOf).join('');

/** A client's view of one pane of a mod. */
export function paneOf(server, session, plugin, requestId, surface = 'terminal') {
  const site = { surface, component: 'Pane', requestId };
  const render = (props = {}) => session.raise('ui.render', { ...site, props });
  return {
    site,
    render,
    draw: async (props?) => (await render(props)).result,
    act: (event, element, rest = {}) =>
      server.request('POST', `${session.path}/events/${event}`, {
        input: { ...site, plugin, element, ...rest },
      }),
    redraws: async () => (await itemsOf(session, 'redraw')).filter((item) => item.requestId === requestId),
  };
}
