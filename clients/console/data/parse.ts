// Reads what a person typed into a form.

export function parseJson<T>(text: string, what: string): T {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, '')) as T;
  } catch (error) {
    throw new Error(`${what} is not JSON: ${(error as Error).message}`, { cause: error });
  }
}

export const listFrom = (text: string, separator = /[\s,]+/): string[] =>
  text
    .split(separator)
    .map((word) => word.trim())
    .filter(Boolean);
