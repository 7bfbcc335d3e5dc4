import { expect, test } from 'claude-code/testing';

const PANE = {
  plugin: 'todo-pane',
  component: 'Pane',
  requestId: 'todo',
  props: {
    title: 'To do',
    isFocused: true,
    bodyColumns: 60,
    placement: 'dock',
    scroll: { offset: 0, bodyRows: 9 },
    view: {},
  },
} as const;

for (const surface of ['terminal', 'desktop', 'vscode'] as const) {
  test(`adds, finishes and clears items on ${surface}`, async ($) => {
    const ui = await $.ui.mount({ ...PANE, surface });
    for (const text of ['milk', '  ', 'eggs']) await ui.input({ key: 'new', text });
    expect((await ui.find({ key: 'summary' }))?.text).toContain('2 left');

    await ui.press({ key: 'toggle-1' });
    expect((await ui.find({ key: 'summary' }))?.text).toContain('1 left');

    await ui.press({ key: 'clear' });
    expect(await ui.find({ key: 'todo-1' })).toBeUndefined();
    expect((await ui.find({ key: 'todo-2' }))?.text).toContain('eggs');
  });
}

test('/todo prints the list where nothing can draw', async ($, on) => {
  on('ui.open', () => ({ value: { isPlaced: false, reason: 'no surface' } }));
  const { text } = await $.command.run({
    command: 'todo',
    args: 'milk',
    origin: { kind: 'sdk' },
    presentation: { isFullscreen: false, columns: 80 },
  });
  expect(text).toBe('[ ] milk');
});
