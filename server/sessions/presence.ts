import { LIMITS } from '../../policy/limits.ts';

export interface Visitor {
  clientId: string;
  /** Set by a client that draws. */
  surface?: string;
}

interface Visit extends Visitor {
  connections: number;
  timer?: NodeJS.Timeout;
}

/** The clients that are reading a session's feed. One that polls stays for a while between its polls. */
export class Presence {
  readonly #visits = new Map<string, Visit>();
  readonly #onChange: (visitor: Visitor, isHere: boolean) => void;

  constructor(onChange: (visitor: Visitor, isHere: boolean) => void) {
    this.#onChange = onChange;
  }

  has(clientId: string): boolean {
    return this.#visits.has(clientId);
  }

  get count(): number {
    return this.#visits.size;
  }

  /** Returns what to call when the connection ends. */
  enter(visitor: Visitor, isPolling: boolean): () => void {
    const known = this.#visits.get(visitor.clientId);
    const visit = known ?? { ...visitor, connections: 0 };
    this.#visits.set(visit.clientId, visit);
    visit.connections++;
    clearTimeout(visit.timer);
    if (!known) this.#onChange(visitor, true);
    return () => {
      if (--visit.connections > 0) return;
      const leave = (): void => {
        if (this.#visits.delete(visit.clientId)) this.#onChange(visit, false);
      };
      visit.timer = setTimeout(leave, isPolling ? LIMITS.clientAbsenceMs : 0).unref();
    };
  }

  /** Returns the clients that were here. */
  close(): string[] {
    const clients = [...this.#visits.keys()];
    for (const { timer } of this.#visits.values()) clearTimeout(timer);
    this.#visits.clear();
    return clients;
  }
}
