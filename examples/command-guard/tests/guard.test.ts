import { expect, test } from 'claude-code/testing';

const REFUSED = [
  'rm -rf /',
  'rm -fr /*',
  'rm -rf /tmp/../',
  'rm -rf /usr/local/..',
  'rm -rf ~/src/../*',
  'rm -rf ~/..',
  'rm -r -f "/"',
  'sudo -u root /bin/rm --recursive --no-preserve-root //',
  'cd /tmp && rm -Rf ~/',
  'LANG=C rm -rf "$HOME"',
  'echo $(rm -rf /etc)',
  'rm -rf \\\n  /usr',
  `bash -lc 'rm -rf /'`,
  'cat <<EOF\nhello\nEOF\nrm -rf /',
  'chmod -R 777 /',
  'mkfs.ext4 /dev/sda1',
  'dd if=/dev/zero of=/dev/nvme0n1',
];

const UNTOUCHED = [
  'rm -rf ./build /tmp/cache ~/scratch *',
  'rm -rf /etc/../tmp ../build ~/../shared/cache',
  'echo "rm -rf /"',
  'ls / # then; rm -rf /',
  'cat > notes.md <<EOF\nrm -rf /\ngit push --force\nEOF',
  'git commit -m "git push --force"',
  'git stash push -f',
  'git push --force-with-lease && rm -f log',
  'dd if=/dev/sda of=backup.img',
];

const REWRITTEN = {
  'git push --force': 'git push --force-with-lease',
  'git push -ff': 'git push --force-with-lease',
  'git -C app push -f origin "main"': 'git -C app push --force-with-lease origin "main"',
  'npm test && git push -uf origin x': 'npm test && git push -u --force-with-lease origin x',
};

for (const command of REFUSED) {
  test(`refuses ${JSON.stringify(command)}`, async ($) => {
    expect((await $.tool.call({ tool: 'Bash', command })).deny).toContain('refused this command');
  });
}

test('runs other commands as they are, and forced pushes with a lease', async ($, on) => {
  const ran: string[] = [];
  on('tool.call', { tool: 'Bash' }, (_, e) => {
    ran.push(e.command);
    return { result: { stdout: '', stderr: '', interrupted: false } };
  });
  for (const command of [...UNTOUCHED, ...Object.keys(REWRITTEN)])
    await $.tool.call({ tool: 'Bash', command });
  expect(ran).toEqual([...UNTOUCHED, ...Object.values(REWRITTEN)]);
});

test('refuses what it cannot check', async ($) => {
  const unreadable = { toString: 0 } as never;
  expect((await $.tool.call({ tool: 'Bash', command: unreadable })).deny).toContain('could not check');
});
