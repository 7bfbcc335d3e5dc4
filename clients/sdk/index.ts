export { ApiError, DispatchError, Refusal } from './errors.ts';
export type { FeedOptions } from './feed.ts';
export { Modhost } from './modhost.ts';
export type { StreamEvent } from './records.ts';
export type { Session, SessionOptions } from './session.ts';
export type { ModhostOptions, Reply, RequestOptions } from './transport.ts';
export type * from './types.ts';
