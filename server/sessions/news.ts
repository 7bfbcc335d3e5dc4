import { LIMITS } from '../../policy/limits.ts';
import type { ModReport, News } from '../../sandbox/worker/protocol.ts';
import type { Audit } from '../audit/audit.ts';
import { recordRefusal } from '../audit/calls.ts';
import type { Session } from './session.ts';

function noteMods(session: Session, reports: ModReport[]): void {
  const { roster, additions } = session;
  const before = roster.reports;
  roster.take(reports);
  for (const { name, generation } of before) {
    if (!roster.reports.some((mod) => mod.name === name && mod.generation === generation))
      additions.dropAllOf(name);
  }
  session.announceMods();
}

/** Takes in what a worker says about a session. */
export function takeNews(session: Session, news: News, audit: Audit): void {
  if (news.type === 'refused')
    return recordRefusal(audit, session, { mod: news.mod, method: news.method }, news.error);
  if (news.type === 'mods') return noteMods(session, news.mods);
  if (news.type === 'stuck') return session.roster.quarantine(news.mod, Date.now() + LIMITS.quarantineMs);
  if (news.type === 'log') {
    const { mod, level, text, file, line, stack } = news;
    return session.log({ mod, level, text, file, line, stack });
  }
  const { surface, component, requestId } = news;
  session.feed.add(news.type, {
    surface,
    component,
    requestId,
    ...(news.type === 'redraw' ? { cause: news.cause } : { reads: news.reads }),
  });
}
