import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { installPrograms } from './programs.ts';

// tap ships with a TypeScript plugin that TypeScript 7 breaks; this rebuilds it as .taprc says.
const tapStamp = 'node_modules/.modhost-tap';
if (!existsSync(tapStamp)) {
  execFileSync('tap', ['build'], { stdio: ['ignore', 2, 2] });
  writeFileSync(tapStamp, '');
}

const files = process.argv.slice(2);
installPrograms();

const tap = spawn('tap', ['--reporter=tap', ...files], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
const exited = once(tap, 'exit');

let totals = '';
for await (const line of createInterface(tap.stdout)) {
  if (line.startsWith('# { total:')) totals = line;
  else if (!/^\s+(ok \d|1\.\.\d|# Subtest)|^\s*$|^# Subtest/.test(line)) console.log(line);
}

const [code] = await exited;
const count = (name: string): string => new RegExp(`${name}: (\\d+)`).exec(totals)?.[1] ?? '0';
console.log(`${count('pass')} passed, ${count('fail')} failed`);
process.exitCode = code === 0 && totals !== '' ? 0 : 1;
