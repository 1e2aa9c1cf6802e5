import { isCode, isDependency, isProse } from "./file-kinds.ts";

const anyOf = (patterns: readonly RegExp[]): string =>
  patterns.map(({ source }) => `(?:${source})`).join("|");

/** Paths where tools store logins. A sandbox has no network, so no app needs these files. */
const STORE = new RegExp(
  `(?:^|/)(?:${anyOf([
    /\.(?:ssh|aws|azure|gnupg|kube|secrets|config\/(?:gcloud|gh))\/.*/,
    /[._]netrc|\.(?:pypirc|pgpass|my\.cnf|htpasswd|s3cfg|boto|dockercfg|terraformrc|dev\.vars)/,
    /\.(?:git-credentials|vault[-_](?:token|pass\w*)|docker\/config\.json|codex\/auth\.json)/,
    /id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|kubeconfig|master\.key/,
    /\.?(?:secrets?|credentials)(?:\.(?:local|dev|prod|production|staging|tfrc))?(?:\.(?:json|ya?ml|toml|ini|cfg|conf|properties))?/,
    /(?:client_secret|service[-_]?account)[^/]*\.json/,
    /[^/]*\.(?:p12|pfx|ppk|kdbx|tfstate(?:\.backup)?)/,
  ])})$`,
  "i",
);

/** An .npmrc counts only if it has a login. Most have only project settings, which scripts may need. */
const NPMRC = /(?:^|\/)\.npmrc$/;
const NPM_LOGIN = /(?:_auth\w*|_password)[ \t]*=[ \t]*(?!["']?\$\{)\S|:\/\/[^\s/]+@/i;

/** File names that often mean a credential, but are sometimes the app's own data. */
const SUSPECT_NAME =
  /(?:^|[/._-])(?:secrets?|credentials?|creds|passw(?:or)?ds?|api[_-]?keys?|token|auth)(?:[/._-]|$)|\.(?:key|jks|keystore|tfvars)$/i;
const SETTINGS_MODULE = /(?:^|\/)(?:local_settings|secrets|credentials)\.\w+$/;

/** Requires a body after the PEM header, since any code that parses keys contains the header alone. */
const PRIVATE_KEY =
  /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\s"',+]|\\[nr]){0,40}(?:Proc-Type|Version|Comment|[\w+/]{10})(?:[^-]|-(?!----)){0,8000}/g;
const KEY_FILE = /^(?:Bag Attributes|-----BEGIN |PuTTY-User-Key-File)|"private_key"\s*:/m;

const TOKEN = new RegExp(
  `(?<![\\w-])(?:${anyOf([
    /sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|sk-[A-Za-z0-9]{20,}/,
    /(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}/,
    /(?:gh[pousr]|hf|npm|gsk|r8|whsec|[rs]k_(?:live|test))_[A-Za-z0-9]{24,}|github_pat_\w{22,}/,
    /(?:glpat|xox[abeprs]|pypi|xai|pplx)-(?=[\w-]{0,200}[A-Z])[\w-]{20,}|xox[abeprs]-\d[\w-]{16,}/,
    /SG\.[\w-]{16,}\.[\w-]{16,}|AGE-SECRET-KEY-1\w{20,}|hooks\.slack\.com\/services\/[\w/]{20,}/,
    /eyJ[\w-]{10,2000}\.eyJ[\w-]{10,4000}\.[\w-]{10,}/,
  ])})`,
  "g",
);
const LOGIN = /:\/\/(?:[^\s:/@"']{0,64}:|(?=\w{20}))([^\s/@"']{4,200})@|\b(?:Bearer|Basic) ([\w.+/=-]{20,})/g;

/** A setting's name that suggests a secret. Excludes actions such as `reset_password` and tokenizer markers such as `eos_token`. */
const SECRET_KEY =
  /(?:(?<!(?:reset|forgot|change|confirm)[_ -]?)passw(?:or)?d|_pass|secret|(?<!(?:pad|[be]os|unk|sep|cls|mask|stop)_)token|(?:api|secret|access|private|account)[_-]?key)["']?[ \t]*[:=][ \t]*/;
const QUOTED_SETTING = new RegExp(`${SECRET_KEY.source}["']([^\\s"']{6,500})["']`, "gi");
const BARE_SETTING = new RegExp(`${SECRET_KEY.source}([^\\s"',;]{6,500})[ \\t]*\\r?(?:$|#|;)`, "gim");
/** A variable such as `STRIPE_KEY`. Its value must have a digit, which rules out `SORT_KEY = "created_at"`. */
const KEY_VARIABLE = /_(?:KEY|PAT|PWD|AUTH)["']?[ \t]*[:=][ \t]*["']?(?=[\w+/-]{0,200}\d)([\w+/=-]{12,500})/g;

/** Values that are not real secrets: templates, variable references and documentation examples. */
const PLACEHOLDER =
  /^[$%{<[(/~]|[{(]|\.\.\.|xxxx|\*\*\*|example|your[-_]|changeme|placeholder|_(?:key|token|secret|password)$|^(?:passw(?:or)?d|pass|secret|string|required|optional|[\d.]+)$/i;
const PLAIN_WORDS = /^[A-Za-z][a-z]*(?:[-_.][a-z]+)*$/;

export function isCredentialStore(path: string): boolean {
  return STORE.test(path) && !isDependency(path);
}

/** Whether the file is itself a private key, a service account file or an npm login, and not code or documentation that contains a key. */
export function isKeyFile(path: string, read: () => string): boolean {
  if (isCode(path) || /\.(?:md|rst|html?|jsonl|csv)$/.test(path)) return false;
  const text = read();
  if (NPMRC.test(path)) return NPM_LOGIN.test(text);
  return KEY_FILE.test(text) && (text.search(PRIVATE_KEY) >= 0 || text.startsWith("PuTTY"));
}

export function hasCredentialName(path: string): boolean {
  if (isDependency(path)) return false;
  return isCode(path) ? SETTINGS_MODULE.test(path) : SUSPECT_NAME.test(path);
}

export interface Credential {
  value: string;
  /** True for a recognizable key or token. False for a value that is only suspect because of its setting's name. */
  isCertain: boolean;
}

/** The private keys (line by line), tokens and passwords in a file's text. */
export function credentialsIn(path: string, text: string): Credential[] {
  const captured = (pattern: RegExp): string[] =>
    [...text.matchAll(pattern)].map((match) => match[2] ?? match[1] ?? match[0]);
  const keyLines = captured(PRIVATE_KEY).flatMap(
    (key) => key.replace(/^-+[^-]+-+|\\[nr]/g, " ").match(/[\w+/=]{10,}/g) ?? [],
  );
  const isScript = isCode(path) && !/\.(?:ba)?sh$/.test(path);
  const settings = [LOGIN, KEY_VARIABLE, QUOTED_SETTING, ...(isScript ? [] : [BARE_SETTING])]
    .flatMap(captured)
    // Code and prose are full of such lines as `api_key="not-needed"` and "Password: required".
    .filter((value) => !((isCode(path) || isProse(path)) && PLAIN_WORDS.test(value)));
  return [
    ...[...keyLines, ...captured(TOKEN)].map((value) => ({ value, isCertain: true })),
    ...settings.map((value) => ({ value, isCertain: /^(?=.*\d)(?=.*[a-z])[\w+/=]{20,}$/i.test(value) })),
  ].filter(({ value }) => !PLACEHOLDER.test(value) || keyLines.includes(value));
}
