import { useMemo } from 'preact/hooks';

type Job = () => Promise<unknown>;

/** Runs jobs in order, one at a time. A job that `isPassing` gives way to whichever comes after it. */
export function useQueue(): (job: Job, isPassing?: boolean) => void {
  return useMemo(() => {
    const waiting: { job: Job; isPassing: boolean }[] = [];
    let isRunning = false;
    const drain = async (): Promise<void> => {
      isRunning = true;
      for (let next = waiting.shift(); next; next = waiting.shift()) await next.job();
      isRunning = false;
    };
    return (job, isPassing = false) => {
      if (waiting.at(-1)?.isPassing) waiting.pop();
      waiting.push({ job, isPassing });
      if (!isRunning) void drain();
    };
  }, []);
}
