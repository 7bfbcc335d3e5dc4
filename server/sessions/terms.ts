import type { ModFiles } from '../../sandbox/bundle.ts';

/** What a client says of its session as it opens it. */
export interface SessionTerms {
  id: string;
  user: string;
  cwd: string;
  surface: string | null;
  isInteractive: boolean;
  /** The namespaces or methods of `$` that the client answers. */
  serves: string[];
  /** The agent and its version. */
  client?: string;
  /** Leaves out all but the organization's mods. */
  disableAllHooks?: boolean;
}

export type NewTerms = Omit<SessionTerms, 'id'> & { plugins?: ModFiles[] };
