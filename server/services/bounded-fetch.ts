import { ModhostError } from '../../policy/errors.ts';

/**
 * A fetch for a library that reads replies whole. Such a library wraps or retries whatever a fetch throws,
 * so a reply over `maxBytes`, or a refused address, is also told to `onRefusal`.
 */
export function boundedFetch(
  fetch: typeof globalThis.fetch,
  maxBytes: number,
  onRefusal: (refusal: ModhostError) => void,
): typeof globalThis.fetch {
  return async (target, init) => {
    const response = await fetch(target, { ...init, redirect: 'manual' }).catch((error: unknown) => {
      if (error instanceof ModhostError) onRefusal(error);
      throw error;
    });
    let bytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.length;
        if (bytes <= maxBytes) return controller.enqueue(chunk);
        const refusal = replyTooLarge(maxBytes);
        onRefusal(refusal);
        throw refusal;
      },
    });
    const { status, statusText, headers } = response;
    return new Response(response.body?.pipeThrough(counter), { status, statusText, headers: [...headers] });
  };
}

export const replyTooLarge = (maxBytes: number): ModhostError =>
  new ModhostError('LIMIT_EXCEEDED', `The reply is over the ${maxBytes}-byte limit.`);
