import { isCallEvent } from './catalog.ts';
import { isData } from './shapes.ts';

/** JSON has no `undefined`, so a result that held one arrives without the key that tells its form. */
export function withUndefinedRestored(event: string, result: unknown): unknown {
  if (!isData(result) || 'deny' in result) return result;
  if (isCallEvent(event)) return { value: undefined, ...result };
  return event === 'tool.call' && result.isError === true ? { result: undefined, ...result } : result;
}
