import ivm from 'isolated-vm';
import { compare, inRounds, type Measure, median, timed } from '../harness.ts';
import { copies, newTenant, startModhost } from '../modhost.ts';
import { MODS } from '../workload.ts';

const OPENINGS = 30;

export const opening: Measure = async (scope) => {
  const client = await newTenant(await startModhost(scope), copies(5, MODS.return));
  async function ours(): Promise<number> {
    const [times, paths]: [number[], string[]] = [[], []];
    while (times.length < OPENINGS)
      times.push(await timed(async () => paths.push((await client.open()).path)));
    for (const path of paths) await client.expectOk('DELETE', path);
    return median(times);
  }
  async function theirs(): Promise<number> {
    const [times, isolates]: [number[], ivm.Isolate[]] = [[], []];
    const createFive = async (): Promise<void> => {
      for (const isolate of copies(5, 128).map((memoryLimit) => new ivm.Isolate({ memoryLimit }))) {
        isolate.createContextSync();
        isolates.push(isolate);
      }
    };
    while (times.length < OPENINGS) times.push(await timed(createFive));
    for (const isolate of isolates) isolate.dispose();
    return median(times);
  }
  await inRounds({ ours, theirs }, 1);
  const pairs = (await inRounds({ ours, theirs })).map((round): [number, number] => [
    round.ours,
    round.theirs,
  ]);
  return [
    compare({
      measure: 'Opening a session with five mods',
      unit: 'ms',
      peer: 'five bare isolates',
      pairs,
      atMost: 3,
    }),
  ];
};
