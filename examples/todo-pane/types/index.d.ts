declare module 'claude-code' {
  interface PluginState {
    'todo-pane': {
      todos: { id: number; text: string; isDone: boolean }[];
    };
  }
}
