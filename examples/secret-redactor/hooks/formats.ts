// Secrets that are known by their own form, or by the syntax around them. Repeats that can fail are bounded.
import { isIdentifier, isStandIn, looksGenerated } from './values';
import type { Span } from './values';
import { SECRETLINT_PATTERNS } from './vendor/secretlint';

/** Formats that Secretlint's preset lacks, and looser forms for tokens whose length has changed before. */
const OTHER_TOKENS = [
  /(?:AKIA|ASIA)[A-Z\d]{16}\b/,
  /(?:gh[opusr]_|github_pat_|gl(?:pat|rt|dt|ptt|cbt)-|sk-|[sr]k_(?:live|test)_|whsec_|hf_|xox[abeprs]-)[\w-]{20,}/,
  /(?:AIza|GOCSPX-|ya29\.|pypi-Ag|do[opr]_v1_|sntry[su]_|sbp_|xai-|pplx-|r8_|nvapi-|PMAK-|NRAK-|hv[sb]\.)[\w-]{24,}/,
  /(?:ATATT3|AGE-SECRET-KEY-1|dp\.(?:pt|st)\.|pul-|rubygems_|xkeysib-|sq0(?:atp|csp)-|pscale_\w{2,5}_)[\w=.-]{20,}/,
  /eyJ[\w-]{8,4000}\.eyJ[\w-]{2,16000}\.[\w-]{8,}/,
  /\d{8,10}:AA[\w-]{33}/,
  /key-[\da-f]{32}\b/,
  // A PEM private key in base64.
  /LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFURS|BQUklWQVRF|BFQyBQUklWQVRF|BPUEVOU1NI)[\w+/=]+/,
];

// One pass finds them all, once the check for a letter before a token is made in one place.
const sources = [...SECRETLINT_PATTERNS, ...OTHER_TOKENS].map(({ source }) =>
  source.replace(String.raw`(?<!\p{L})`, '').replace(/\(\?<\w+>/g, '(?:'),
);
const TOKEN = new RegExp(String.raw`(?<![A-Za-z])(?<!-(?=eyJ)|_(?=eyJ))(?:${sources.join('|')})[\w-]*`, 'g');

/** A row of x, or words that happen to follow a prefix, as in `hf_hub_download_file`. */
const NO_TOKEN = /[_-][xX]{8,}$|^(?!xox|sk_|sk-(ant|proj))\w{2,6}([_.-][A-Za-z]{1,15}\d?){2,12}$/;

function tokens(text: string): Span[] {
  return [...text.matchAll(TOKEN)]
    .filter(([token]) => token.length >= 20 && !NO_TOKEN.test(token))
    .map(({ 0: token, index }) => [index, index + token.length]);
}

const ARGUMENT = String.raw`(?:'(?<single>[^'\n]{1,200})'|"(?<double>[^"\n]{1,200})"|(?<bare>[^\s'"-][^\s'"]*))`;
const option = (program: string, flag: string): RegExp =>
  new RegExp(String.raw`\b(?:${program})\b[^\n|;&]{0,200}? ${flag}${ARGUMENT}`, 'dg');

/** The named group of each is the secret. */
const IN_CONTEXT = [
  // scheme://user:password@host. A password may hold `@`, so the last one counts.
  /:\/\/[^\s:/?#"'<>]{0,100}:(?!\d{1,5}[/?"',])(?<secret>[^\s"'<>/]{1,200}|[^\s"'<>@]{1,100})@[\w[/$-]/dg,
  /:\/\/(?<secret>(?=[A-Za-z]{0,20}\d)\w{20,200})(?::x-oauth-basic|:)?@/dg,
  /:(?<secret>[^\s:"']{1,100})@(?:tcp|unix)\(/dg,
  /jdbc:oracle:\w{1,10}:\w{1,60}\/(?<secret>[^\s@]{1,100})@/dg,
  /(?:discord(?:app)?\.com\/api\/webhooks\/\d{1,30}|hooks\.slack\.com\/(?:workflows|triggers))\/(?<secret>[\w/-]{20,})/dg,
  /\bIDENTIFIED (?:WITH \w{1,40} )?BY '(?<secret>[^'\n]{1,200})'/dgi,
  /\b(?:USER|ROLE) [^\n]{1,100}? password '(?<secret>[^'\n]{1,200})'/dgi,
  // A line of .pgpass, and the hash in one of /etc/shadow or .htpasswd.
  /(?<=^|[\t→])[\w.*-]{1,100}:(?:[56]\d{3}|\*):[\w*-]{1,64}:[\w*.@-]{1,64}:(?<secret>\S+)$/dgm,
  /:(?<secret>\$(?:[156y]|2[aby]|apr1)\$[\w./$=]{20,})/dg,
  /\b(?:curl|wget|http)\b[^\n|;&]{0,300}? (?:-u ?|--(?:proxy-)?user[ =])["']?[^\s:"']{1,100}:(?!\/\/)(?<secret>[^\s"']+)/dg,
  option('mysql|mysqldump|mysqladmin|mariadb|7z', '-p'),
  option('(?:docker|podman|az|oc|registry) login|mongo|mongosh|mongodump', '-p +'),
  option('sshpass(?= -p)', '-p ?'),
  option('vault login|ConvertTo-SecureString', '(?<=(?:login|String) )(?=\\S{0,60}\\d)(?!\\S{0,40}=)'),
  /\b(?:auth=|HTTPBasicAuth)\(["'][^"'\n]{0,100}["'], ?["'](?<secret>[^"'\n]{1,200})/dg,
  /\bDigest [^\n]{0,400}?\bresponse="(?<secret>\w{1,128})/dg,
  option('redis-cli', '-a +'),
  option('sqlcmd', '-P +'),
  /\b(?:echo|printf) +["']?(?<secret>[^\s"'|]{1,200})["']? *\| *(?:sudo -S|[^\n|]{0,200}--(?:password-stdin|with-token))/dg,
];

const AUTHORIZATION =
  /authorization\\?["']?\]?[ \t]{0,20}(?:=>|[:=,]| )[ \t]{0,20}\\?["'`[]{0,2}(?:(?<scheme>Bearer|Basic|Token|Bot|Negotiate|NTLM|Api-?Key|SSWS|OAuth(?! \w{1,30}=)|Key) +)?(?<secret>[\w.~+/=:|-]+)/dgi;
const BEARER = /\b[Bb]earer +(?<secret>[\w.~+/=|-]{8,})/dg;
const COOKIES = /\b(?<set>set-)?cookie["']?: ?["']?(?<cookies>[\w.-]{1,100}=[^\r\n"']*)/dgi;

const isWord = (value: string): boolean =>
  value.length < 100 && isIdentifier(value.replace(/[-.]+$/, '').replaceAll('-', '_'));

function* inContext(text: string): Generator<Span> {
  for (const pattern of IN_CONTEXT) {
    for (const { indices } of text.matchAll(pattern)) {
      const span = Object.values(indices!.groups!).find(Boolean)!;
      const value = text.slice(...span).slice(0, 200);
      if (!isStandIn(value) && !/^(PASS(WORD)?|pass(word)?)$/.test(value)) yield span;
    }
  }
  for (const { groups, indices } of [...text.matchAll(AUTHORIZATION), ...text.matchAll(BEARER)]) {
    const { scheme, secret = '' } = groups!;
    const isCredential = scheme
      ? !/^(token|credentials|auth\w*|header|scheme|[A-Za-z][a-z]{0,3}|[A-Z_]+)\.?$|^[a-z]+(_[a-z]+|[A-Z][a-z]+)+$/.test(
          secret,
        )
      : looksGenerated(secret) ||
        (/\d/.test(secret) && secret.length >= 8 && !/^AWS4|\./.test(secret)) ||
        (secret.length >= 20 && !/[\W_A-Z]/.test(secret));
    if (isCredential && !isStandIn(secret.slice(0, 200))) yield indices!.groups!.secret!;
  }
  for (const { groups, indices } of text.matchAll(COOKIES)) {
    const [from] = indices!.groups!.cookies!;
    for (const { 1: name, 2: value, index } of groups!.cookies!.matchAll(
      /(?<![^; ])([^=; ]{1,100})=([^; ]+)/g,
    )) {
      const start = from + index + name!.length + 1;
      const isCredential = looksGenerated(value!) || /sess|sid|auth|token|jwt/i.test(name!);
      if (isCredential && !isStandIn(value!.slice(0, 200))) yield [start, start + value!.length];
      if (groups!.set) break;
    }
  }
}

const KEY_HEADER = /-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----|^Private-Lines: \d+/gm;
const KEY_FOOTER = /-----END [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----/y;
/** What may separate the lines of a key: line breaks, the quotes of source code, and the prefixes of Read and grep. */
const GAP = String.raw`(?:\\[rn]|[\s"'+,;#>*]|\\$|(?<=\s)\d{1,7}[\t→:]|(?<=\n)[\w./-]{1,100}?(?:[:-]\d{1,7}|\.\w{1,4})[:-]|(?<=\n)-(?!-{4}[A-Z])){0,100}`;
const KEY_GAP = new RegExp(GAP, 'my');
const KEY_LINE = /(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,200}|[A-Za-z\d+/=]+/y;

function endOf(pattern: RegExp, text: string, index: number): number | undefined {
  pattern.lastIndex = index;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

/** A header counts only with a key after it. The key may be cut short at either end. */
function* privateKeys(text: string): Generator<Span> {
  let end = 0;
  for (const { 0: header, index } of text.matchAll(KEY_HEADER)) {
    if (index < end) continue;
    end = index + header.length;
    let lines = 0;
    for (let position = end, short = 0; short < 3;) {
      position = endOf(KEY_GAP, text, position)!;
      const footer = endOf(KEY_FOOTER, text, position);
      const next = footer ?? endOf(KEY_LINE, text, position);
      if (footer && (lines > 0 || (short === 1 && text[position - 1] === '\n'))) [end, lines] = [footer, 1];
      if (footer || !next) break;
      const line = text.slice(position, next);
      if (/^MI[A-Z]/.test(line) || (line.length >= 20 && !isWord(line)) || line.includes(': '))
        [end, lines] = [next, lines + 1];
      else short++;
      position = next;
    }
    if (lines > 0) yield [index, end];
  }
  for (const { index } of text.matchAll(/-----END [A-Z\d ]{0,20}PRIVATE KEY/g)) {
    let start = index;
    for (let isLast = true; start > 0; isLast = false) {
      const lead = text.slice(Math.max(0, start - 90), start);
      const line = /(?:^|\n)([A-Za-z\d+/=]{1,76}\r?\n)$/.exec(lead)?.[1];
      if (!line || (!isLast && line.length < 60)) break;
      start -= line.length;
    }
    if (index - start > 60) yield [start, text.lastIndexOf('\n', index)];
  }
}

/** Every value in a Kubernetes Secret, whatever its name. */
function* kubernetesSecrets(text: string): Generator<Span> {
  if (!/\bkind"?: "?Secret\b/.test(text)) return;
  let offset = 0;
  for (const document of text.split(/^(?=---|- apiVersion)/m)) {
    let indent: number | undefined;
    const lines = /\bkind"?: "?Secret\b/.test(document)
      ? document.matchAll(/^( *)"?([\w.-]+)"?: ?["']?([^\r\n"']*)/dgm)
      : [];
    for (const { 1: spaces = '', 2: name, 3: value = '', indices } of lines) {
      if (indent !== undefined && spaces.length <= indent) indent = undefined;
      const [start, end] = indices![3]!;
      if (indent === undefined && (name === 'data' || name === 'stringData')) indent = spaces.length;
      else if (indent !== undefined && !isStandIn(value.slice(0, 200)) && !/^[|>]/.test(value))
        yield [offset + start, offset + end];
    }
    offset += document.length;
  }
}

export const formattedSecrets = (text: string): Span[] => [
  ...tokens(text),
  ...inContext(text),
  ...privateKeys(text),
  ...kubernetesSecrets(text),
];
