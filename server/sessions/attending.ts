import { ModhostError } from '../../policy/errors.ts';
import { unregister } from '../services/registrations.ts';
import { serveCall } from '../services/router.ts';
import type { SessionServices } from '../services/session-services.ts';
import type { Occupant } from '../workers/worker.ts';
import { answerAsCore } from './core.ts';
import { takeNews } from './news.ts';

const gone = (what: string): never => {
  throw new ModhostError('GONE', `${what} is not in this session.`);
};

/** How the server answers a session's worker. */
export function attend(services: SessionServices): Pick<Occupant, 'serves' | 'onNews'> {
  const { session } = services;
  return {
    onNews: (news) => takeNews(session, news),
    serves: {
      answer: (question, exchange) =>
        question.call ? serveCall(services, question, exchange) : answerAsCore(session, question, exchange),
      compiled: ({ digest }) => session.roster.withDigest(digest)?.compiled ?? gone('That version'),
      unregister: ({ mod, method, name }) => unregister(session, mod, method, name),
      saveState: ({ entry }) =>
        session.roster.versionOf(entry.plugin) ? services.keeper.saveState(entry) : gone('That mod'),
    },
  };
}
