/** A string, with the colon that makes it a key, or a brace. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g;

/** The first key that an object of a valid JSON text has twice. `JSON.parse` would keep only its last value. */
function repeatedKey(json: string): string | undefined {
  const open: Set<string>[] = [];
  for (const [token, string, colon] of json.matchAll(TOKEN)) {
    if (token === '{') open.push(new Set());
    if (token === '}') open.pop();
    if (string === undefined || colon === undefined) continue;
    const key = JSON.parse(string) as string;
    if (open.at(-1)?.has(key)) return key;
    open.at(-1)?.add(key);
  }
  return undefined;
}

export function repeatedKeyProblem(json: string): string | undefined {
  const key = repeatedKey(json);
  return key === undefined
    ? undefined
    : `has the key ${JSON.stringify(key)} twice, so the first would be lost`;
}
