// Reads a reply that comes a record at a time.

export interface StreamEvent<T = unknown> {
  data: T;
  /** Server-Sent Events only. */
  id?: string;
  event?: string;
}

/** `rest` is what came after the last line break. */
async function* linesOf(body: ReadableStream<Uint8Array>): AsyncGenerator<string, { rest: string }> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let rest = '';
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = decoder.decode(read.value, { stream: true }).split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) yield line.replace(/\r$/, '');
    }
    return { rest };
  } finally {
    await reader.cancel().catch(() => {});
  }
}

export async function* jsonLinesOf<T>(body: ReadableStream<Uint8Array>): AsyncGenerator<StreamEvent<T>> {
  async function* everyLine(): AsyncGenerator<string> {
    yield (yield* linesOf(body)).rest;
  }
  for await (const line of everyLine()) if (line.trim() !== '') yield { data: JSON.parse(line) as T };
}

export async function* serverEventsOf<T>(body: ReadableStream<Uint8Array>): AsyncGenerator<StreamEvent<T>> {
  let head: Omit<StreamEvent, 'data'> = {};
  let data: string[] = [];
  for await (const line of linesOf(body)) {
    const [, field, value = ''] = /^(id|event|data): ?(.*)$/s.exec(line) ?? [];
    if (field === 'data') data.push(value);
    else if (field !== undefined) head = { ...head, [field]: value };
    if (line !== '') continue;
    if (data.length > 0) yield { ...head, data: JSON.parse(data.join('\n')) as T };
    [head, data] = [{}, []];
  }
}
