export class AssertionError extends Error {
  static {
    Object.defineProperty(this.prototype, 'name', { value: 'AssertionError', writable: true });
  }
}
