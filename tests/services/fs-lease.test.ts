import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Share } from '../../server/services/workspace/share.ts';
import { Workspace } from '../../server/services/workspace/workspace.ts';
import { newFolder } from '../support/server.ts';

t.test('a node that loses its lease while it opens a file does not write to it', async (t) => {
  const folder = newFolder();
  writeFileSync(join(folder, 'mark'), 'new node');
  let hasLease = true;
  // The quota is counted just before the file is opened.
  const allowance: any = { stocks: { workspaceBytes: 0 }, grow: () => (hasLease = false) };
  const share = new Share(allowance, () => {
    if (!hasLease) throw new Error('no lease');
  });
  const workspace = new Workspace({ folder, cwd: '/workspace', share });
  await t.rejects(workspace.write({ path: '/workspace/mark', bytes: Buffer.from('old node') }), /no lease/);
  t.equal(readFileSync(join(folder, 'mark'), 'utf8'), 'new node');
});
