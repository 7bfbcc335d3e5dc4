import type { BaseLogger } from 'pino';

export type Log = Pick<BaseLogger, 'debug' | 'info' | 'warn' | 'error'>;

/** What ties a log line to the request that caused it. */
export interface RequestIds {
  request: string;
  traceparent?: string;
  session?: string;
  dispatch?: string;
}
