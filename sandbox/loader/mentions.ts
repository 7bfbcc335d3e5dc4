// Finds the paths that a file names. It goes by the text alone: the file may be in any language, and the server
// parses no mod's source.

export interface Mention {
  path: string;
  /** It is joined to the plugin's or the file's own folder, so it is surely a place in the mod. */
  isRooted: boolean;
}

const OWN_FOLDER = /plugin\.root|PLUGIN_ROOT|SKILL_DIR|import\.meta|__dirname|__file__|BASH_SOURCE|\$\{?0/;
/** What may hold that folder, shortly before a path. */
const HOLDS_FOLDER = /root|dir|here|base|url|__file__/i;
const NEAR_CHARS = 48;

/** A whole string that is a relative path, spaces and all; or a path after a quote or a variable. */
const PATH =
  /(?<=["'])\.\.?\/[^"'`$\\\n]{1,1024}(?=["'])|(?<=["'`})]|\$\w{1,64}(?=\/))[\p{L}\p{N}\p{M}_.@+/-]{1,1024}/gu;
/** What is between the names in `join(root, 'dist', 'tool')`. */
const JOINT = /(?<=\w)["'], ?["'](?=\w)/g;
const PACKAGE = /(?:\bfrom|\bimport\(?|\brequire\() ?["']((?:@[\w.-]{1,214}\/)?\w[\w.-]{0,214})[/"']/g;

function* pathsIn(text: string, isConfig: boolean): Generator<Mention> {
  const knowsFolder = OWN_FOLDER.test(text);
  for (const { 0: written, index } of text.matchAll(PATH)) {
    const before =
      text
        .slice(Math.max(0, index - NEAR_CHARS), index)
        .split('\n')
        .at(-1) ?? '';
    const isRooted = (knowsFolder && HOLDS_FOLDER.test(before)) || (isConfig && written.startsWith('.'));
    if (!isRooted && !written.includes('/') && !(isConfig && written.includes('.'))) continue;
    // Of `bin/tool-${arch}`, only the folder is known.
    const isPartial = text[index + written.length] === '$' || /[_-]$/.test(written);
    const path = isPartial ? written.slice(0, written.lastIndexOf('/') + 1) : written;
    yield { path: path.replace(/^\/+/, ''), isRooted };
  }
}

/** `isConfig` says that the text is one of the plugin's JSON files, whose relative paths are all the mod's. */
export function* mentionsIn(text: string, isConfig: boolean): Generator<Mention> {
  yield* pathsIn(isConfig ? text : text.replaceAll(JOINT, '/'), isConfig);
  // A list of arguments looks like the parts of a path, so it is read both ways.
  if (!isConfig && text.search(JOINT) >= 0) yield* pathsIn(text, isConfig);
}

/** The packages that a script imports by name. */
export const packagesIn = (text: string): string[] => [
  ...new Set(text.matchAll(PACKAGE).map(([, name = '']) => name)),
];
