// V8 grows and shrinks a busy heap by some 50 MiB as it sees fit, which would hide a leak or pass for one.
import { once } from 'node:events';

export const INSPECTED = { NODE_OPTIONS: '--inspect=127.0.0.1:0' };

/** For a server started with `INSPECTED`. Resolves to a function that has it collect and hand back all it can. */
export async function collectorOf(t, { output }): Promise<() => Promise<unknown>> {
  const socket = new WebSocket(/^Debugger listening on (\S+)/m.exec(output.join('\n'))![1]!);
  t.teardown(() => socket.close());
  await once(socket, 'open');
  let id = 0;
  return () => {
    socket.send(JSON.stringify({ id: ++id, method: 'HeapProfiler.collectGarbage' }));
    return once(socket, 'message');
  };
}
