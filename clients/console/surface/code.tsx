import type { VNode } from 'preact';
import type { ElementProps } from './tree.ts';

interface Props {
  source: string;
  path?: string;
  startLine?: number;
  format?: 'source' | 'diff';
  wrap?: 'wrap' | 'truncate-end';
}

function kindOf(line: string): string | undefined {
  if (/^(@@|\+\+\+ |--- )/.test(line)) return 'muted';
  return line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : undefined;
}

export function Code({ props: { source, path, startLine, format, wrap } }: ElementProps<Props>): VNode {
  const isDiff = format === 'diff';
  return (
    <pre class="source" data-wrap={wrap} title={path}>
      {source
        .replace(/\r?\n$/, '')
        .split(/\r?\n/)
        .map((line, at) => (
          <div
            key={at}
            class={isDiff ? kindOf(line) : undefined}
            data-line={isDiff || startLine === undefined ? undefined : startLine + at}
          >
            {line || ' '}
          </div>
        ))}
    </pre>
  );
}
