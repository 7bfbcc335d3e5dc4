export type Labels = Record<string, string>;

export interface Sample {
  labels: Labels;
  value: number;
  /** For the parts of a histogram. */
  metricName?: string;
}

/** One metric with all of its series, in the JSON form of the Prometheus client. */
export interface Family {
  name: string;
  help: string;
  type: 'counter' | 'gauge' | 'histogram';
  values: Sample[];
}

export const family = (name: string, help: string, values: Sample[]): Family => ({
  name: `modhost_${name}`,
  help,
  type: name.endsWith('_total') ? 'counter' : 'gauge',
  values,
});
