export function deepFreeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  const items: unknown[] = Object.values(value);
  Object.freeze(value);
  for (let at = 0; at < items.length; at++) if (typeof items[at] === 'object') deepFreeze(items[at]);
  return value;
}
