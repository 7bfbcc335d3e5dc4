// A stamp says whose a node is: whose handler a press runs, whose module a Client loads, whose blit lands.
import { asData, type Data, ownValue, withoutUndefined } from '../../../policy/shapes.ts';
import { quote } from './values.ts';
import { childrenOf, mapChildren, nodesOf, propsOf } from './walk.ts';

const STAMPS: Record<string, string> = {
  Box: 'group',
  Text: 'group',
  Button: 'press',
  Input: 'press',
  Select: 'press',
  Markdown: 'press',
  Client: 'client',
  Shader: 'shader',
  Raster: 'raster',
  Image: 'image',
};

/** The field that holds the node's stamp, if it earns one. */
function stampField(node: Data): string | undefined {
  const field = ownValue(STAMPS, node.type as string);
  if (field === 'group' && asData(node.hover).scope === undefined) return undefined;
  return field === 'press' && node.press === undefined ? undefined : field;
}

function pluginIn(stamp: unknown): string | undefined {
  const { plugin } = asData(stamp);
  return typeof plugin === 'string' && plugin !== '' ? plugin : undefined;
}

const isKeyedMarkdown = (node: Data): boolean =>
  node.type === 'Markdown' && node.press === undefined && propsOf(node).key !== undefined;

const isStyled = (node: Data): boolean => node.type === 'Box' || node.type === 'Text';

/** The mod that a node is stamped for. A node that a hook has just made may have no stamp yet. */
export function authorOf(node: Data): string | undefined {
  const field = isKeyedMarkdown(node) ? 'part' : stampField(node);
  return field && pluginIn(node[field]);
}

function stampNode(node: Data, plugin: string, isRoot: boolean): Data {
  const { type, props, hover, children } = node;
  if (type === 'engine') return { type, ref: node.ref };
  const stamped = withoutUndefined({
    type,
    props: props && { ...asData(props) },
    hover: hover && { ...asData(hover) },
    children,
  });

  const field = stampField(node);
  if (field) {
    const handle = field === 'press' ? asData(node.press).handle : undefined;
    stamped[field] = withoutUndefined({ plugin: authorOf(node) ?? plugin, handle });
  }
  const startsPart = isKeyedMarkdown(node) || (isRoot && isStyled(node));
  const part = pluginIn(node.part) ?? (startsPart ? plugin : undefined);
  if (part !== undefined && (startsPart || isStyled(node))) stamped.part = { plugin: part };
  return mapChildren(stamped, (child) => stampNode(child, plugin, false));
}

/** Stamps what has no stamp yet as `plugin`'s. The copy has only the fields that the check has read. */
export const stampTree = (tree: Data, plugin: string): Data => stampNode(tree, plugin, true);

/** What a stamp gives access to. A hook above may move or restyle the node, but not change this. */
function claimOf(node: Data): string {
  const { key, module } = propsOf(node);
  const field = stampField(node);
  const target = field === 'press' ? asData(node.press).handle : (module ?? asData(node.hover).scope ?? key);
  return JSON.stringify([field === 'group' ? field : node.type, authorOf(node), target]);
}

/**
 * Refuses a checked tree in which `plugin` uses another mod's stamp that it was not handed. `beneath`
 * holds the trees that its calls to `next` returned.
 */
export function forgeryProblem(tree: Data, plugin: string, beneath: readonly unknown[]): string | undefined {
  let handed: Set<string> | undefined;

  function visit(node: Data): string | undefined {
    if (node.type === 'engine') return undefined;
    const author = authorOf(node) ?? plugin;
    if (author !== plugin) {
      handed ??= new Set(beneath.flatMap((drawn) => [...nodesOf(drawn)].map(claimOf)));
      if (!handed.has(claimOf(node))) {
        return `${node.type as string}: is stamped for ${quote(author)}, but next(e) did not return it`;
      }
    }
    for (const [index, child] of childrenOf(node).entries()) {
      const below = typeof child === 'string' ? undefined : visit(child as Data);
      if (below !== undefined) return `${node.type as string} > children[${index}] ${below}`;
    }
    return undefined;
  }

  return visit(tree);
}
