// A `hover` applies while the pointer or the focus is in the nearest keyed Box, or in any member of its scope.
import { createContext } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { Data } from '../../sdk/index.ts';
import type { Drawn } from './tree.ts';

export const ScopeContext = createContext<[lit: string | undefined, light: (scope?: string) => void]>([
  undefined,
  () => {},
]);
export const KeyedBoxContext = createContext<boolean | undefined>(undefined);

interface Hovering {
  props: Data;
  isOver: boolean;
  listeners: Record<string, () => void>;
}

export function useHover({ type, props = {}, hover, group, press }: Drawn): Hovering {
  const [lit, light] = useContext(ScopeContext);
  const isInLitBox = useContext(KeyedBoxContext);
  const [isOver, setIsOver] = useState(false);
  const isKeyedBox = type === 'Box' && props.key !== undefined;
  const scope =
    hover?.scope === undefined ? undefined : JSON.stringify([(group ?? press)?.plugin, hover.scope]);
  const isLit = scope === undefined ? (isKeyedBox ? isOver : (isInLitBox ?? isOver)) : scope === lit;
  const note = (isHere: boolean) => (): void => {
    setIsOver(isHere);
    if (scope !== undefined) light(isHere ? scope : undefined);
  };
  return {
    props: isLit ? { ...props, ...hover } : props,
    isOver,
    listeners:
      hover || isKeyedBox
        ? {
            onPointerEnter: note(true),
            onPointerLeave: note(false),
            onFocusIn: note(true),
            onFocusOut: note(false),
          }
        : {},
  };
}
