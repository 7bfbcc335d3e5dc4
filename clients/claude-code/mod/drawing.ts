// Builds a remote mod's tree again from Claude Code's own elements, so that its controls have handlers here.
import { asData, type Data, isData, withoutUndefined } from '../../../policy/shapes.ts';

export type Elements = Record<string, ((props: Data) => unknown) | undefined>;

export interface Drawing {
  elements: Elements;
  /** Passes on a press, an input or a pick. */
  act: (event: string, input: Data) => unknown;
  /** Builds the nodes that are no plain element: `engine` and `Client`. */
  special?(node: Data): unknown;
}

function handlersOf({ type, props, press }: Data, { act }: Drawing): Data {
  if (press === undefined) return {};
  const control = { plugin: asData(press).plugin, element: asData(props).key };
  const typed = (kind: string) => (value: string) => act('ui.input', { ...control, kind, value });
  if (type === 'Input') return { onInput: typed('change'), onSubmit: typed('submit') };
  if (type === 'Select') return { onSelect: (value: string) => act('ui.select', { ...control, value }) };
  if (type === 'Markdown') return { onLinkPress: (link: unknown) => act('ui.press', { ...control, link }) };
  return { onPress: () => act('ui.press', control) };
}

export function rebuild(node: unknown, drawing: Drawing): unknown {
  if (!isData(node)) return node;
  const { type, props, hover, children } = node;
  if (type === 'engine' || type === 'Client') return drawing.special?.(node);
  return drawing.elements[String(type)]?.(
    withoutUndefined({
      ...asData(props),
      ...handlersOf(node, drawing),
      hover,
      children: Array.isArray(children) ? children.map((child) => rebuild(child, drawing)) : undefined,
    }),
  );
}
