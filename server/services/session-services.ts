import type { MethodName } from '../../policy/methods.ts';
import type { Data } from '../../policy/shapes.ts';
import type { Session } from '../sessions/session.ts';
import type { Egress } from './egress.ts';
import type { Jail } from './jail/jail.ts';
import { McpConnections } from './mcp.ts';
import type { Call } from './service.ts';
import type { Store } from './store.ts';
import { Workspace } from './workspace/workspace.ts';

/** What all sessions share. */
export interface Facilities {
  store: Store;
  egress: Egress;
  jail: Jail;
  findSession(id: string): Session | undefined;
}

/** What the services keep for one session. */
export class SessionServices {
  readonly session: Session;
  readonly facilities: Facilities;
  readonly workspace: Workspace;
  readonly mcp: McpConnections;
  /** What each mod has set with `$.env.set`, where the client keeps no environment. */
  readonly env = new Map<string, Map<string, string | undefined>>();

  constructor(session: Session, facilities: Facilities, folder: string) {
    const { egress, jail } = facilities;
    this.session = session;
    this.facilities = facilities;
    this.workspace = new Workspace({ folder, cwd: session.terms.cwd });
    this.mcp = new McpConnections({
      egress,
      jail,
      workspace: this.workspace,
      servers: () => session.tenant.policy.mcpServers ?? {},
    });
  }

  async close(): Promise<void> {
    await this.mcp.close();
    await this.workspace.remove();
  }
}

export interface SessionCall extends Call {
  method: string;
  session: Session;
  services: SessionServices;
  /** How many calls it lies within. */
  depth: number;
  isServedByClient: boolean;
  /** Throws unless the grant that covers the call's own input is held. */
  requireGrant(): void;
  /** Checks that grant, and has the client answer. */
  toClient(): Promise<unknown>;
}

/** Each resolves to what the `$` call does. */
export type Services = Partial<Record<MethodName, (input: Data, call: SessionCall) => unknown>>;
