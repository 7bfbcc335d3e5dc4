import type { VNode } from 'preact';
import { Notice } from './states.tsx';

/** A sentence that may end in a command, which is set apart for copying. */
export function Remedy({ text }: { text: string }): VNode {
  const at = text.lastIndexOf(': modhost ');
  if (at < 0) return <>{text}</>;
  return (
    <>
      {text.slice(0, at + 2)}
      <code>{text.slice(at + 2)}</code>
    </>
  );
}

/** Why a part of a mod does not work. */
export const Problems = ({ problems }: { problems: readonly string[] }): VNode => (
  <>
    {problems.map((text) => (
      <Notice key={text} tone="warn">
        <Remedy text={text} />
      </Notice>
    ))}
  </>
);
