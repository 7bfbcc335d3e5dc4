import { inspect } from '../../../guest/environment/inspect.ts';
import type { Difference } from './equality.ts';
import type { Verdict } from './matchers.ts';

function showStep(key: string | number): string {
  return typeof key === 'string' && /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${inspect(key)}]`;
}

const showDifference = ({ path, expected, received }: Difference): string =>
  `First difference, at received${path.map(showStep).join('')}: expected ${inspect(expected)}, received ${inspect(received)}`;

/** The lines that explain a failed check. */
export function explain(verdict: Verdict, received: unknown, isNegated: boolean): string {
  const lines = [
    `Expected: ${isNegated ? 'not ' : ''}${verdict.expected()}`,
    `Received: ${verdict.received?.() ?? inspect(received)}`,
  ];
  if (verdict.difference?.path.length) lines.push(showDifference(verdict.difference));
  return lines.join('\n');
}
