import { LIMITS } from '../../policy/limits.ts';
import { addTo, bucketEndMs, type Counts, noCounts, SIDELOADS } from '../audit/usage.ts';
import type { Tenant } from '../tenants/tenant.ts';
import { type Family, family, type Labels, type Sample } from './family.ts';

interface Series {
  labels: Labels;
  counts: Counts;
}

/** Every sixth of the usage report's buckets: from 0.09 ms to 15 s, each three times the one before. */
const SHOWN_BUCKETS = Array.from({ length: 12 }, (_, at) => 12 + 6 * at);
const HOOK_SECONDS = 'modhost_hook_seconds';

/** An idle mod is listed too, so that its first failure shows as a rise. */
function seriesOf({ name: tenant, mods, usage }: Tenant): Series[] {
  const totals = usage.totals();
  const names = mods.map(({ name }) => name);
  const series = (mod: string, members = [mod]): Series => ({
    labels: { tenant, mod },
    counts: members.flatMap((name) => totals.get(name) ?? []).reduce(addTo, noCounts()),
  });
  const others = names.splice(LIMITS.metricsMods);
  return [
    ...[...names, SIDELOADS].map((name) => series(name)),
    ...(others.length > 0 ? [series('@other', others)] : []),
  ];
}

function hookTimesOf({ labels, counts: { times, calls, hookMs } }: Series): Sample[] {
  const counted = Object.entries(times);
  const upTo = (le: string, value: number): Sample => ({
    metricName: `${HOOK_SECONDS}_bucket`,
    labels: { ...labels, le },
    value,
  });
  return [
    ...SHOWN_BUCKETS.map((last) =>
      upTo(
        (bucketEndMs(last) / 1000).toPrecision(3),
        counted.reduce((sum, [bucket, count]) => (Number(bucket) <= last ? sum + count : sum), 0),
      ),
    ),
    upTo('+Inf', calls),
    { metricName: `${HOOK_SECONDS}_sum`, labels, value: hookMs / 1000 },
    { metricName: `${HOOK_SECONDS}_count`, labels, value: calls },
  ];
}

export function modMetrics(tenants: readonly Tenant[]): Family[] {
  const all = tenants.flatMap(seriesOf);
  const each = (read: (counts: Counts) => number): Sample[] =>
    all.map(({ labels, counts }) => ({ labels, value: read(counts) }));
  return [
    {
      name: HOOK_SECONDS,
      help: "A mod's own time for one event",
      type: 'histogram',
      values: all.flatMap(hookTimesOf),
    },
    family(
      'mod_denials_total',
      'Events that a mod denied, or that its failure refused',
      each(({ denied }) => denied),
    ),
    family(
      'mod_failures_total',
      'Hooks that failed',
      each(({ failures }) => failures),
    ),
    family(
      'mod_cpu_seconds_total',
      "Time spent running a mod's code",
      each(({ cpuMs }) => cpuMs / 1000),
    ),
    family(
      'mod_outbound_calls_total',
      'Calls that left the server',
      each(({ outboundCalls }) => outboundCalls),
    ),
  ];
}
