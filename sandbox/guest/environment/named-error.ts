/** Stands where the web has a DOMException, which mods do not get. They tell these apart by name. */
export const namedError = (name: string, message: string): Error =>
  Object.defineProperty(new Error(message), 'name', { value: name, writable: true, configurable: true });
