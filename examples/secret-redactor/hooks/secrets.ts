const HIDDEN = '[hidden]';

const SECRET_NAME = '(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)[_-]?KEY)';
const KEY_LABEL = '[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----';

// The first group of each is kept. None can fail after an unbounded repeat, so each takes linear time.
const PATTERNS = [
  new RegExp(`()-----BEGIN ${KEY_LABEL}[^]*?(?:-----END ${KEY_LABEL}|$)`, 'g'),
  // password: "two words"
  new RegExp(String.raw`(${SECRET_NAME}["']? ?[:=] ?["'])(?!\$)[^"'\r\n]+`, 'gi'),
  // API_TOKEN=value. Capitals only, so that `token=read()` in source code stays.
  new RegExp(String.raw`(${SECRET_NAME}=|aws_secret_access_key ?= ?)[^\s"'$=]\S*`, 'g'),
  /(\bBearer )[\w.~+/=-]{16,}/g,
  /(:\/\/[^\s:/@]{0,64}:)[^\s/@]{1,256}(?=@)/g,
  /()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  /()\b(?:gh[opusr]_|github_pat_|glpat-|npm_(?=[A-Za-z0-9]{36})|xox[abprs]-|sk-|[sr]k_live_)[\w-]{20,}/g,
];

const SECRET_FIELD = new RegExp(`${SECRET_NAME}$`, 'i');

export const scrubText = (text: string): string =>
  PATTERNS.reduce((rest, pattern) => rest.replace(pattern, `$1${HIDDEN}`), text);

/** A copy of the same shape, since Claude Code checks a result against its tool's schema. */
export function scrub<Value>(value: Value, field = ''): Value {
  if (typeof value === 'string')
    return (value && SECRET_FIELD.test(field) ? HIDDEN : scrubText(value)) as Value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => scrub(item)) as Value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, scrub(item, key)])) as Value;
}
