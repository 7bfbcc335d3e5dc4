import { atom, read, update } from 'claude-code';
import type { EngineInterface, Register } from 'claude-code';

const todos = atom({ plugin: 'todo-pane', key: 'todos' }, []);

async function add($: EngineInterface, typed: string): Promise<void> {
  // A tree that holds a control character is refused.
  const text = typed.replace(/\p{Cc}+/gu, ' ').trim();
  if (text === '') return;
  await update($, todos, (list) => [...list, { id: (list.at(-1)?.id ?? 0) + 1, text, isDone: false }]);
}

export const register: Register = (on) => {
  on('session.start', async ($, e, next) => {
    await $.command.register({
      name: 'todo',
      description: 'Open the to-do list',
      argumentHint: '[new item]',
    });
    return next(e);
  });

  on('command.run', { command: 'todo' }, async ($, e) => {
    await add($, e.args);
    const { isPlaced } = await $.ui.open({ id: 'todo', title: 'To do' });
    if (isPlaced) return {};
    const lines = (await read($, todos)).map(({ text, isDone }) => `[${isDone ? 'x' : ' '}] ${text}`);
    return { text: lines.join('\n') || 'Nothing to do. Add an item with /todo TEXT.' };
  });

  on('ui.render', { component: 'Pane', requestId: 'todo' }, async ($, e) => {
    const { Box, Button, Input, Text } = $.ui.resolve(e);
    // Reading here is what redraws the pane when the list changes.
    const list = await read($, todos);
    const left = list.filter(({ isDone }) => !isDone).length;
    const toggle = (id: number) =>
      update($, todos, (all) =>
        all.map((todo) => (todo.id === id ? { ...todo, isDone: !todo.isDone } : todo)),
      );
    const clearDone = () => update($, todos, (all) => all.filter(({ isDone }) => !isDone));

    return (
      <Box flexDirection="column">
        {list.map(({ id, text, isDone }) => (
          <Box key={`todo-${id}`} gap={1}>
            <Button key={`toggle-${id}`} label={isDone ? 'Undo' : 'Done'} onPress={() => toggle(id)} />
            <Text strikethrough={isDone}>{text}</Text>
          </Box>
        ))}
        <Input key="new" placeholder="Add an item" onSubmit={(text) => add($, text)} />
        <Box key="summary" gap={1}>
          <Text dimColor>{left} left</Text>
          {left < list.length && <Button key="clear" label="Clear done" onPress={clearDone} />}
        </Box>
      </Box>
    );
  });
};
