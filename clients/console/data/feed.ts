import { useEffect, useState } from 'preact/hooks';
import { LIMITS } from '../../../policy/limits.ts';
import type { FeedItem, Session } from '../../sdk/index.ts';

/** A burst of items is drawn once. */
const BATCH_MS = 50;

export interface Feed {
  /** Oldest first, and no more than the server keeps. */
  items: FeedItem[];
  error?: unknown;
}

/** A browser has few connections to one server, so a tab that is out of view gives up its own. */
function useIsInView(): boolean {
  const [isInView, setIsInView] = useState(!document.hidden);
  useEffect(() => {
    const note = (): void => setIsInView(!document.hidden);
    document.addEventListener('visibilitychange', note);
    return () => document.removeEventListener('visibilitychange', note);
  }, []);
  return isInView;
}

export function useFeed(session: Session): Feed & { retry: () => void } {
  const [feed, setFeed] = useState<Feed>({ items: [] });
  const [round, setRound] = useState(0);
  const isInView = useIsInView();

  useEffect(() => {
    if (!isInView) return undefined;
    const stop = new AbortController();
    const fresh: FeedItem[] = [];
    let timer: number | undefined;
    const flush = (): void => {
      const added = fresh.splice(0);
      timer = undefined;
      setFeed(({ items }) => ({ items: items.concat(added).slice(-LIMITS.feedItems) }));
    };
    const follow = async (): Promise<void> => {
      for await (const item of session.feed({ after: feed.items.at(-1)?.seq, signal: stop.signal })) {
        fresh.push(item);
        timer ??= setTimeout(flush, BATCH_MS);
      }
    };
    follow().catch((error: unknown) => stop.signal.aborted || setFeed(({ items }) => ({ items, error })));
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [session, isInView, round]);

  const retry = (): void => {
    setFeed(({ items }) => ({ items }));
    setRound(round + 1);
  };
  return { ...feed, retry };
}
