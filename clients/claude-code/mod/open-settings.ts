// Trust boundary: this machine -> server. `$.settings.read` needs no grant, so no text that may hold a credential
// leaves: no `env`, no commands, no plugin's options, and no allow rules, which quote whole commands.
import { pick } from '../../../policy/method-inputs.ts';
import { asData, type Data, withoutUndefined } from '../../../policy/shapes.ts';

const PREFERENCES = new Set([
  'model',
  'theme',
  'language',
  'outputStyle',
  'effortLevel',
  'editorMode',
  'tui',
]);

export function openSettings(settings: unknown): Data {
  const { permissions } = asData(settings);
  const plain = Object.entries(asData(settings)).filter(
    ([key, value]) => typeof value === 'boolean' || typeof value === 'number' || PREFERENCES.has(key),
  );
  const rules = withoutUndefined(pick(permissions, 'defaultMode', 'deny', 'ask', 'additionalDirectories'));
  return { ...Object.fromEntries(plain), ...(permissions === undefined ? {} : { permissions: rules }) };
}
