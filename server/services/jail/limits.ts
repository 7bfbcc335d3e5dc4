import type { LIMITS } from '../../../policy/limits.ts';

export type JailLimits = Record<
  Extract<keyof typeof LIMITS, `jail${string}` | 'workspaceBytes' | 'workspaceFiles'>,
  number
>;
