import { useState } from 'preact/hooks';

interface Action {
  isBusy: boolean;
  error: unknown;
  run: (work: () => unknown) => void;
}

export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; error: unknown }>({
    isBusy: false,
    error: undefined,
  });
  const run = (work: () => unknown): void => {
    setState({ isBusy: true, error: undefined });
    new Promise((resolve) => resolve(work())).then(
      () => setState({ isBusy: false, error: undefined }),
      (error: unknown) => setState({ isBusy: false, error }),
    );
  };
  return { ...state, run };
}
