import { ModhostError } from '../../policy/errors.ts';
import { type Bundle, describeFinding, type ModFiles } from '../bundle.ts';
import { linkTest } from './link.ts';
import { findingOf } from './refusal.ts';
import { Sources } from './sources.ts';

/** Bundles a test file with its own copy of all that it imports. The scan's rules do not apply to it. */
export async function bundleTest(files: ModFiles, path: string): Promise<Bundle> {
  try {
    return await linkTest(await new Sources(files, ['claude-code', 'claude-code/testing']).load(path));
  } catch (error) {
    const finding = findingOf(error, path);
    throw new ModhostError('MOD_INVALID', describeFinding(finding), [finding]);
  }
}
