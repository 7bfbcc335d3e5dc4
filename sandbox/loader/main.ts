// The process that compiles one mod for the server: files in on standard input, JSON out.
import { buffer } from 'node:stream/consumers';
import { deserialize } from 'node:v8';
import type { ModFiles } from '../bundle.ts';
import { compileMod } from './compile.ts';

const files = deserialize(await buffer(process.stdin)) as ModFiles;
process.stdout.write(JSON.stringify(await compileMod(files)));
