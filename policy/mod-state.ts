/** The word for how a mod stands in a session. It is "active" only if all of it works. */
export const stateOf = ({
  status,
  problems = [],
}: {
  status: string;
  problems?: readonly string[];
}): string => (status === 'active' && problems.length > 0 ? 'limited' : status);
