import { LIMITS } from '../../../policy/limits.ts';
import { type Check, firstProblem } from '../../../policy/shapes.ts';

const isPlain = (value: object): boolean =>
  Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** JSON data of bounded size. It is measured as it is walked, since a shared part counts each time. */
export const clientProps: Check = (props, path) => {
  const tooLong = `${path} must be at most ${LIMITS.clientPropsChars} characters as JSON`;
  const notJson = `${path} must be JSON data, with no undefined, NaN or class instance`;
  let charsAtLeast = 0;

  function visit(value: unknown, depth: number): string | undefined {
    charsAtLeast += typeof value === 'string' ? value.length + 1 : 1;
    if (charsAtLeast > LIMITS.clientPropsChars) return tooLong;
    if (depth > LIMITS.treeDepth) return `${path} must nest at most ${LIMITS.treeDepth} deep`;
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return undefined;
    if (typeof value !== 'object') return Number.isFinite(value) ? undefined : notJson;
    if (!isPlain(value)) return notJson;
    const parts: unknown[] = Array.isArray(value) ? value : Object.entries(value).flat();
    return firstProblem(parts, (part) => visit(part, depth + 1));
  }

  return visit(props, 0) ?? (JSON.stringify(props).length > LIMITS.clientPropsChars ? tooLong : undefined);
};
