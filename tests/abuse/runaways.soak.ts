// The runaways that take seconds of CPU, or a gigabyte or more.
import t from 'tap';
import { tryRunaways } from './runaways.ts';

const spins = (code) => ({ code, ends: /^timeout/, isKeystroke: true });
/** On a busy machine, the hook's time may run out before its memory does. */
const grows = (code) => ({ code, ends: /^lost: .*memory|^timeout/ });
/** Whether V8 notices a spike before it has passed is a matter of timing. */
const spikes = (code) => ({ code, ends: /^returned|^lost: .*memory|^timeout/ });
const SPINNING_GETTER = '{ get message() { for (;;); }, get stack() { for (;;); } }';
const DAG = 'let dag = {}; for (let n = 0; n < 24; n++) dag = { left: dag, right: dag };';

await tryRunaways(t, {
  'a loop after an await': spins('await null; for (;;);'),
  'a loop that a call on $ resumes': spins('await now(); for (;;);'),
  'a loop that a timer resumes': spins('await new Promise((resolve) => setTimeout(resolve)); for (;;);'),
  'a microtask loop': spins('for (;;) await null;'),
  'a backtracking regex': spins(String.raw`/^(a+)+\1$/.test('a'.repeat(60) + '!');`),
  'a loop over a function of the host': spins(`for (;;) console.log('x');`),
  'a thrown error with looping getters': spins(
    `throw Object.defineProperties(new Error(), Object.getOwnPropertyDescriptors(${SPINNING_GETTER}));`,
  ),
  'two stray rejections with looping getters': {
    ...spins(`Promise.reject(${SPINNING_GETTER}); Promise.reject(${SPINNING_GETTER}); await now();`),
    ends: /^timeout|^returned/,
  },
  'sorting 500,000 numbers': spins(
    'for (const list = Array.from({ length: 5e5 }, Math.random); ; ) list.toSorted();',
  ),
  'sorting 6 million typed numbers': spins(
    'for (const list = new Float64Array(6e6); ; ) list.map(Math.random).sort();',
  ),
  'parsing 8 MB of JSON': spins(`for (const text = '[' + '1.5,'.repeat(2e6) + '1]'; ; ) JSON.parse(text);`),
  'searching 200 MB of text': {
    ...spins(`for (;;) kept[0] = 'x'.repeat(2e8).indexOf('y');`),
    ends: /^timeout|^lost/,
  },
  'a huge power of a BigInt': spins('kept.push(7n ** BigInt(2e8));'),
  'a huge BigInt as text': spins('kept.push(((1n << BigInt(2e8)) - 1n).toString());'),
  'JSON of 16 million shared nodes': spins(`${DAG} kept.push(JSON.stringify(dag));`),
  'indexOf over 2^40 holes': spins('Array.prototype.indexOf.call({ length: 2 ** 40 }, 1);'),
  'a long lastIndexOf': spins(`kept.push('a'.repeat(2e7).lastIndexOf('a'.repeat(1e6) + 'b'));`),
  'a spin in a timer, after the hook has returned': {
    code: `setTimeout(() => { for (;;); }, 10); return { result: 'left' };`,
    ends: /^returned/,
    logs: /kept running after its time was up/,
  },

  'a growing array': grows('for (;;) kept.push({});'),
  'a growing Map': grows('for (let map = new Map(), n = 0; ; n++) map.set(n, n);'),
  'a growing Set': grows('for (let set = new Set(), n = 0; ; n++) set.add(n);'),
  'a growing object': grows(`for (let object = {}, n = 0; ; n++) object['key' + n] = n;`),
  'a growing string': grows(`for (let text = '', n = 0; ; n++) text += n;`),
  'Array.from of a huge length': grows('kept.push(Array.from({ length: 1e8 }, () => ({})));'),
  'async recursion': grows('await (async function down() { await null; await down(); })();'),
  'flattening 500 million characters': grows(
    `kept.push('x'.repeat(5e8)); for (;;) kept.push([/y/.test(kept[0]), Array(1e6).fill(0)]);`,
  ),
  'a passing array of 30 million': spikes('Array(3e7).fill(0);'),
  'a split into 50 million parts': spikes(`','.repeat(5e7).split(',');`),
  'an array of a billion': grows('kept.push(Array(1e9).fill(0));'),
  '15,000 date formats': spikes(`for (let n = 0; n < 15_000; n++) kept.push(new Intl.DateTimeFormat('en'));`),
  'segmented texts without end': grows(
    `for (const text = 'x'.repeat(1e6), segmenter = new Intl.Segmenter(); ; ) kept.push(segmenter.segment(text));`,
  ),
  'a flood of 100 KB messages': {
    code: `for (const text = 'x'.repeat(1e5); ; ) say(text);`,
    ends: /^timeout/,
  },
  'a result of 16 million shared nodes': {
    code: `${DAG} return { result: dag };`,
    ends: /^refusal: the value is over the limit of \d+ characters/,
  },
});
