// The runaways that are stopped at once. The costly ones are in runaways.soak.ts.
import t from 'tap';
import { tryRunaways } from './runaways.ts';

const isAbsent = (name) => new RegExp(`^throw: ${name} is not defined`);

await tryRunaways(t, {
  'an endless loop': { code: 'for (;;);', ends: /^timeout/, isKeystroke: true },
  'Atomics.wait': { code: 'Atomics.wait(new Int32Array(4), 0, 0);', ends: isAbsent('Atomics') },
  'a loop after WebAssembly.compile': {
    code: 'await WebAssembly.compile(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])); for (;;);',
    ends: isAbsent('WebAssembly'),
  },
  'a loop in a finalizer': {
    code: 'new FinalizationRegistry(() => { for (;;); }).register({}, 1);',
    ends: isAbsent('FinalizationRegistry'),
  },
  'WebAssembly.Memory': { code: 'new WebAssembly.Memory({ initial: 8192 });', ends: isAbsent('WebAssembly') },
  'a growable SharedArrayBuffer': {
    code: 'new SharedArrayBuffer(1, { maxByteLength: 2 ** 29 }).grow(2 ** 29);',
    ends: isAbsent('SharedArrayBuffer'),
  },
  'a resizable ArrayBuffer': {
    code: 'new ArrayBuffer(1, { maxByteLength: 2 ** 29 }).resize(2 ** 29);',
    ends: /^throw: A mod cannot make a resizable ArrayBuffer/,
  },
  'ArrayBuffers without end': {
    code: 'for (;;) kept.push(new ArrayBuffer(2 ** 24));',
    ends: /^refusal: Array buffer allocation failed|^lost: .*memory/,
  },
  'deep recursion': { code: '(function down() { down(); })();', ends: /^throw: Maximum call stack/ },
  'a string that doubles': {
    code: `for (let text = 'x'; ; ) text += text;`,
    ends: /^throw: Invalid string length/,
  },
  'a copy of an object 5,000 deep': {
    code: `structuredClone(JSON.parse('{"a":'.repeat(5000) + 1 + '}'.repeat(5000)));`,
    ends: /^returned|^throw: Maximum call stack/,
  },
  'a result nested 100,000 deep': {
    code: `return { result: JSON.parse('['.repeat(1e5) + ']'.repeat(1e5)) };`,
    ends: /^refusal: the value is nested over the limit of 256 levels/,
  },
  'a result of 400 MB': {
    code: `return { result: 'x'.repeat(4e8) };`,
    ends: /^refusal: the value is over the limit of \d+ characters/,
  },
  'a stray rejection': {
    code: `Promise.reject(new Error('stray')); await now();`,
    ends: /^returned/,
    logs: /^Unhandled rejection: stray/,
  },
  'a spin after the hook has returned': {
    code: `(async () => { for (let n = 0; n < 100; n++) await null; for (;;); })(); return { text: '', cursor: 0 };`,
    ends: /^returned|^timeout/,
    logs: /kept running after its time was up/,
    isKeystroke: true,
  },
});
