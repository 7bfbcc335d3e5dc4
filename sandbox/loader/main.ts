// The process that compiles one mod for the server: files in on standard input, JSON out.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { buffer } from 'node:stream/consumers';
import { deserialize } from 'node:v8';
import { stop } from 'esbuild';
import type { ModFiles } from '../bundle.ts';
import { compileMod } from './compile.ts';

const children: ChildProcess[] = [];
subscribe('child_process', (started) => children.push((started as { process: ChildProcess }).process));

const files = deserialize(await buffer(process.stdin)) as ModFiles;
process.stdout.write(JSON.stringify(await compileMod(files)));

// Waits for esbuild's process, which would stay a zombie in a container that has no init.
await stop();
for (const child of children) child.ref();
