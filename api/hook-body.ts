// A refusal must be in the form that its hook takes, so the start of a hook's body is read whatever went wrong.
import type { FastifyRequest } from 'fastify';
import { ModhostError } from '../policy/errors.ts';
import { LIMITS } from '../policy/limits.ts';
import { type Data, isData } from '../policy/shapes.ts';
import { parseJsonBody } from './json-body.ts';

interface Received {
  bytes: Buffer;
  isWhole: boolean;
}

const bodies = new WeakMap<FastifyRequest, Promise<Received>>();

/** Keeps `room` bytes and drops the rest. A client that is cut off while it sends does not read the reply. */
async function read({ raw }: FastifyRequest, room: number): Promise<Received> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of raw as AsyncIterable<Buffer>) {
    if (size < room) chunks.push(chunk);
    size += chunk.length;
    if (size > LIMITS.hookDrainBytes) break;
  }
  return { bytes: Buffer.concat(chunks), isWhole: size <= room };
}

function receive(request: FastifyRequest, room: number): Promise<Received> {
  const body = bodies.get(request) ?? read(request, room);
  bodies.set(request, body);
  return body;
}

export async function parseHookBody(request: FastifyRequest): Promise<unknown> {
  const { bytes, isWhole } = await receive(request, LIMITS.requestBytes);
  if (!isWhole)
    throw new ModhostError('TOO_LARGE', `The body is over the limit of ${LIMITS.requestBytes} bytes.`);
  request.bytes = bytes;
  return parseJsonBody(bytes);
}

/** The body, or if it was never parsed, the fields that say which hook and tool it is about. */
export async function knownOf(request: FastifyRequest): Promise<Data> {
  if (isData(request.body)) return request.body;
  const received = await receive(request, LIMITS.hookHeadBytes).catch(() => undefined);
  const head = received?.bytes.toString('utf8', 0, LIMITS.hookHeadBytes) ?? '';
  // A quote inside a JSON string is escaped, so text that a tool read cannot pass for a field.
  const find = (key: string): string | undefined =>
    new RegExp(`[{,]\\s*"${key}"\\s*:\\s*"([\\w.-]{1,256})"`).exec(head)?.[1];
  return { hook_event_name: find('hook_event_name'), tool_name: find('tool_name') };
}
