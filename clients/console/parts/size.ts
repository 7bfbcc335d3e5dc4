import type { RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

export interface Size {
  width: number;
  height: number;
}

/** The size of an element's content, which is 0 by 0 until it has been laid out. */
export function useSize<Target extends Element>(): [RefObject<Target | null>, Size] {
  const target = useRef<Target>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    observer.observe(target.current as Target);
    return () => observer.disconnect();
  }, []);
  return [target, size];
}
