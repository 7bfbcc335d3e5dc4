// Whether a value under a secret's name is the secret itself, and not a reference, a placeholder or code.
import { NAME_HINT, wordsOf } from './names';
import type { Kind } from './names';

export const HIDDEN = '[hidden]';

export type Span = [start: number, end: number];

const REFERENCE = new RegExp(
  [
    String.raw`^\\?\$(\{|\(|env:|[A-Z_][A-Z_\d]*(?![a-z\d])|[a-z_]+([A-Z][a-z]+)*($|[.[:/-])|\d$|\$[A-Z{(])`,
    String.raw`\$\{[\w.:?-]{1,80}\}|\{\{|^#\{|^<%|^\{[\w.[\]'"()!]*\}$|^%(\w+%|\(\w+\)s|[sdvq](\W{0,3}%[sdvq])*)$|^#([\da-fA-F]{3}){1,2}$|^@\w+@$|^__\w+__$`,
    String.raw`^(op|vault|secretsmanager|ssm|projects|arn|ref\+\w+|env|file|https?):?/|^(arn:aws|vault:|env:|ENC[[(]|!\w+ )`,
  ].join('|'),
);
const PLACEHOLDER =
  /^(<[^<>]*>|<[a-z-]+|\[[a-z _]*\]|\([a-z ]*\)|[*•._-]+|x{3,}|.{0,12}(\.\.\.|…|\*{3,}|xxxx+)|(your|enter|insert|replace)[ _-][a-z _-]*|[a-z_-]*[_-]here|\**redacted\**|todo|tbd)$/i;
const KEYWORD =
  /^(true|false|yes|no|on|off|null|nil|none|undefined|~|required|optional|enabled|disabled|unset|empty|n\/a|inherit|read|write)$/i;
const VERSION =
  /^([\^~]|[<>=]=? ?)\d[\w.*+ <>=|,^-]*$|^v?\d+\.\d+\.[\dx*]+(-[a-z.\d]+)?$|^(workspace|npm|catalog):|^latest$/;
const PATH = /^(~|\.{1,2})\/|^\/(run|etc|var|home|usr|opt|tmp|root|Users|mnt|app|path|api|auth)\/|^[A-Z]:\\/;
const FILE_OR_ROUTE =
  /^[\w./-]+\.(pem|key|json|txt|crt|p12|pfx|ya?ml|env|png|jpe?g|pdf|csv|gz|zip|[jt]s|py|md)$|^(\/[a-z_-]+)+\/?$/;
const NO_CREDENTIAL =
  /^(keyword|identifier|string|number|comment|operator|delimiter|variable|punctuation|whitespace|newline|literal|expired|invalid|missing|revoked|bearer)$/i;
const PROSE =
  /\b(is|are|was|the|an?|to|of|for|your|must|not|be|and|or|in|with|if|no|too|has|will|required|invalid|pass(word)?|token|key)\b/i;

/** Whether the value has the mix of letters and digits that generated keys have, and that names do not. */
export function looksGenerated(value: string): boolean {
  if (value.length < 16 || /\s/.test(value)) return false;
  const changes = value.match(/\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z](?![a-z]{2})/g) ?? [];
  return changes.length >= 4;
}

/** Long names such as `Ed25519PrivateKey.from_bytes` mix letters and digits too, but are mostly words. */
export const isCodeName = (value: string): boolean =>
  (value.match(/[A-Z]?[a-z]{4,}|[A-Z]{4,}(?![a-z])/g) ?? []).join('').length > value.length * 0.55;

export const isProse = (value: string): boolean => /\S [a-z]/i.test(value) && PROSE.test(value);

/** A sentence under a secret's name, such as a form's label or an error. Other words with spaces are a passphrase. */
const isMessage = (value: string): boolean =>
  isProse(value) &&
  /^[A-Z][a-z']* [^\d@#$]*$|\b(must|should|cannot|required|invalid|missing|incorrect|too|at least)\b/.test(
    value,
  );

/** `user:password` in Base64, as Docker keeps it. A short one does not look generated. */
const isEncodedLogin = (value: string): boolean =>
  /^([A-Za-z\d+/]{4}){2,}([A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/.test(value) &&
  /^[\w.@-]+:[ -~]+$/.test(atob(value));

export const isStandIn = (value: string): boolean =>
  value.trim() === '' || REFERENCE.test(value) || PLACEHOLDER.test(value);

/** Judges a value that is known to be data, such as a quoted string. */
export function isSecret(whole: string, kind: Kind, name: string): boolean {
  const value = whole.slice(0, 200);
  if (isStandIn(value) || KEYWORD.test(value) || VERSION.test(value) || PATH.test(value)) return false;
  if (kind === 'vague')
    return (
      (looksGenerated(value) && !FILE_OR_ROUTE.test(value)) ||
      (/auth|cred/i.test(name) && /^\w+:[^\s/:]+$/.test(value)) ||
      (name === 'auth' && isEncodedLogin(value))
    );
  if (
    FILE_OR_ROUTE.test(value) ||
    /^(node|npm|npx|tsx|python3?|bash) \S/.test(value) ||
    (isMessage(value) && !/phrase/i.test(name))
  )
    return false;
  if (kind === 'password') return name !== 'PWD' || !value.startsWith('/');
  // A lexer's token is a word or a sign.
  if (/^token$/i.test(name))
    return /\d/.test(value) ? value.length > 4 : /^[\w-]{6,}$/.test(value) && !NO_CREDENTIAL.test(value);
  return !/^\d{1,5}$/.test(value);
}

/** Whether a string only repeats its name, as in `PASSWORD = 'password'` or `apiKey: 'X-Api-Key'`. */
export function isLabel(value: string, name: string): boolean {
  if (!/^[A-Za-z_][A-Za-z _.:-]{0,60}$/.test(value)) return false;
  if (/^_[A-Z]/.test(value)) return true;
  const own = wordsOf(name);
  return (
    wordsOf(value).every((word) => word === 'x' || own.includes(word)) ||
    /^[A-Z]+(_[A-Z]+)*_(KEY|TOKEN|SECRET|PASSWORD)$/.test(value)
  );
}

const TYPE =
  /^&?('\w+|mut|str|string|int|integer|number|bool|boolean|bytes|text|any|unknown|object|char|varchar|self|this|await|new|function|async|lambda|typeof|void|not|var|e|v|s)[?!|]?$/i;
const CALL = /^[&*!@]?[A-Za-z_$][\w$]*((\??\.|::|->)#?[A-Za-z_$][\w$]*)*!?[([<]/;
/** What follows the bracket in a password such as `a(b3x` or `k[2]Qz`, and not in a call or an index. */
const NO_ARGUMENTS = /^[^)\]>'"([.,]*(\d[^)\]>'"([.,]*$|[)\]>][\w@#$%^&*])|^[^)\]>'"]*[@%^;~]/;
const OPENING = /^[[{(`]([\s'"$)\]}([{]|$|(\d|[A-Za-z_][A-Za-z_.]*)([,:()\]}]|$))/;
const SIGNS = /^[-+=<>|&?:\\]+$|^\/[\^[(\\*]|^\d\*[<a-z(]|^0x[\da-f]{1,4}$/;
const MEMBER = /^[&*!@]?[A-Za-z_$][A-Za-z_$]*\d{0,3}((\??\.|::|->)#?[A-Za-z_]+(\d{1,3}[A-Za-z_]*)?)+[!?]?$/;
const IDENTIFIER = /^[&*!@:]?[A-Za-z_]+(?:(?:64|256|32|8)[A-Za-z_]*)?[!?]?$/;
const SECRET_WORD =
  /^(pass|password|passwd|pwd|pw|secret|token|key|hash|hashed|value|credentials?|str|string|field)\d*$/;

/** Whether an unquoted value is an expression, whatever surrounds it. */
export function isExpression(value: string): boolean {
  const code = value.replace(/[,;]$/, '');
  if (OPENING.test(code) || SIGNS.test(code)) return true;
  const callee = CALL.exec(code)?.[0];
  if (callee) return !NO_ARGUMENTS.test(code.slice(callee.length));
  return (
    MEMBER.test(code) &&
    /^\W?(process|os|env|self|this|config|conf|cfg|settings|var|local|data|args|opts|options|req|request|import|secrets)\b|[._](pass|token|secret|key|result)/i.test(
      code,
    )
  );
}

export const isIdentifier = (value: string): boolean =>
  (IDENTIFIER.test(value) || MEMBER.test(value)) && !looksGenerated(value);

/** Whether a bare word reads as a variable or a type, in a place that could be either code or configuration. */
export function isVariable(value: string, name: string): boolean {
  if (TYPE.test(value) || (value.length > 12 && name.endsWith(`.${value}`))) return true;

  if (MEMBER.test(value))
    return !looksGenerated(value) && (!/^[A-Z]\w*\.[a-z]/.test(value) || NAME_HINT.test(value));
  if (!isIdentifier(value)) return false;
  const words = wordsOf(value);
  if (/^(my|super|top|very|some|test|dev)$/.test(words[0] ?? '')) return false;
  return (
    (words.length > 1 || value === name || /^(key|token|pw)$/.test(value)) &&
    words.some((word) => SECRET_WORD.test(word))
  );
}
