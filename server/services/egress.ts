import { lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import { Agent, buildConnector, fetch, type RequestInit as UndiciInit } from 'undici';
import { addressRefused, type Cidr, isAllowedAddress, parseCidr } from '../../policy/addresses.ts';
import { ModhostError } from '../../policy/errors.ts';
import { LIMITS } from '../../policy/limits.ts';

/** The socket dials only what this answers, so a name cannot change between the check and the connection. */
const lookupWithin =
  (allowed: readonly Cidr[]): LookupFunction =>
  (host, options, done) => {
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) return done(error, []);
      const usable = found.filter(({ address }) => isAllowedAddress(address, allowed));
      const [first] = usable;
      if (!first) done(addressRefused(host), []);
      else if (options.all) done(null, usable);
      else done(null, first.address, first.family);
    });
  };

function connectWithin(allowed: readonly Cidr[]): buildConnector.connector {
  // Tenants share the pool. With HTTP/1.1 a connection carries one request at a time, so none can stall another's.
  const connect = buildConnector({ lookup: lookupWithin(allowed), allowH2: false });
  return (target, done) => {
    // An IP literal is dialled with no look-up.
    if (isIP(target.hostname) && !isAllowedAddress(target.hostname, allowed)) {
      queueMicrotask(() => done(addressRefused(target.hostname), null));
    } else connect(target, done);
  };
}

/** The one way out to the network for anything that a tenant names. */
export class Egress {
  readonly dispatcher: Agent;

  constructor(options: { allowedCidrs: readonly string[] }) {
    this.dispatcher = new Agent({
      connect: connectWithin(options.allowedCidrs.map((text) => parseCidr(text))),
      // Callers set their own deadlines, which undici's five minutes would cut short.
      headersTimeout: LIMITS.fetchMaxMs,
      bodyTimeout: LIMITS.fetchMaxMs,
    });
  }

  /** Answers a redirect as it came. A refused address rejects with the ModhostError itself. */
  readonly fetch = async (target: string | URL | Request, init?: RequestInit): Promise<Response> => {
    // Node's Request is another class than this undici's, so it is passed by its parts.
    const { url, method, headers, body, signal } = target instanceof Request ? target : { url: target };
    const options = { method, headers, body, signal, duplex: 'half', ...init } as UndiciInit;
    try {
      const response = await fetch(url, { ...options, redirect: 'manual', dispatcher: this.dispatcher });
      return response as unknown as Response;
    } catch (error) {
      throw error instanceof Error && error.cause instanceof ModhostError ? error.cause : error;
    }
  };

  /** Ends every connection, with any request that is still on it. */
  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}
