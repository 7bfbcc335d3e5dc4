// A server in this process, so that its end of each worker's pipe can be tapped.
import { subscribe } from 'node:diagnostics_channel';
import { pino } from 'pino';
import { buildApp } from '../../api/app.ts';
import { LIMITS } from '../../policy/limits.ts';
import { startHost } from '../../server/host.ts';
import { clientOf, newFolder, OPERATOR_KEY } from '../support/server.ts';

/** Makes the server hear a frame as if the worker had sent it. */
export const sendAs = (worker, frame) => worker.stdout.emit('data', `${JSON.stringify(frame)}\n`);

/** `onFrame` gets each frame that the server sends, with the worker's process. */
export async function startTappedServer(t, onFrame) {
  subscribe('child_process', ({ process: child }: any) =>
    child.once('spawn', () => {
      const write = child.stdin?.write.bind(child.stdin);
      if (!write) return;
      child.stdin.write = (lines, ...rest) => {
        for (const line of String(lines).match(/^\{"type":.*$/gm) ?? []) onFrame(JSON.parse(line), child);
        return write(lines, ...rest);
      };
    }),
  );

  const log = pino({ level: 'silent' });
  const host = await startHost({
    log,
    dataDir: newFolder(),
    pluginDirs: [],
    watch: false,
    allowedCidrs: [],
    sessionEndMs: LIMITS.sessionEndMs,
    operatorKey: OPERATOR_KEY,
  });
  const app = await buildApp({ host, log });
  const server = clientOf(await app.listen({ host: '127.0.0.1', port: 0 }));
  t.teardown(() => app.close().then(() => host.close()));
  return server;
}
