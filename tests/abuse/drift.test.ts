import t from 'tap';
import { driftOf } from './drift.ts';

const risingIn = (changeAt) =>
  driftOf(
    Array.from({ length: 180 }, (_, at) => ({
      memoryMiB: 100,
      threads: 11,
      handles: 30,
      processes: 1,
      ...changeAt(at),
    })),
  )
    .filter(({ isFlat }) => !isFlat)
    .map(({ measure }) => measure);

t.test("the soak's check tells a leak from warming up and from a collector's sawtooth", async (t) => {
  t.strictSame(
    risingIn((at) => ({ memoryMiB: at > 62 && at < 74 ? 60 : 100 })),
    [],
  );
  t.strictSame(
    risingIn((at) => ({ memoryMiB: 100 + Math.min(at, 60) + 4 * (at % 10) })),
    [],
  );
  t.strictSame(
    risingIn((at) => ({ memoryMiB: 100 + at / 3 + 4 * (at % 10) })),
    ['memoryMiB'],
  );
  t.strictSame(
    risingIn((at) => ({ threads: 11 + Math.floor(at / 12), handles: 30 + Math.floor(at / 12) })),
    ['threads', 'handles'],
  );
  t.strictSame(
    risingIn((at) => ({ processes: 1 + Math.floor(at / 60) })),
    ['processes'],
  );
});
