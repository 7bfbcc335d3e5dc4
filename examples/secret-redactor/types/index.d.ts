declare module 'claude-code' {
  interface PluginState {
    'secret-redactor': {
      /** Whether the model has been shown the placeholder in this session. */
      hasHidden: boolean;
    };
  }
}
