import { once } from 'node:events';
import { createServer } from 'node:http';

/** A web server on loopback, and the words that let a server's mods fetch from it. */
export async function startSite(t, respond) {
  const site = createServer(respond).listen(0, '127.0.0.1');
  await once(site, 'listening');
  t.teardown(() => (site.closeAllConnections(), site.close()));
  return {
    host: `127.0.0.1:${(site.address() as any).port}`,
    args: ['--allow-private-egress', '127.0.0.1/32'],
  };
}
