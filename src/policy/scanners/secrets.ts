import { privateKeysIn } from "./private-keys.ts";
import { matchesOf, merged, type Span } from "./spans.ts";

/** Keys that say by their form what they are. */
const formats = {
  anthropic_key: /sk-ant-[\w-]{20}[\w-]*/,
  api_key: /sk-(?:[a-z0-9]{2,10}-){0,2}[A-Za-z0-9]{20}[\w-]*|sk-(?:proj|svcacct|admin)-[\w-]{20}[\w-]*/,
  aws_key_id: /(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])/,
  alibaba_key_id: /LTAI[A-Za-z0-9]{12,20}(?![A-Za-z0-9+/])/,
  tencent_key_id: /AKID[A-Za-z0-9]{32}(?![A-Za-z0-9+/])/,
  google_key: /AIza[\w-]{35}(?![\w+/-])|(?:ya29\.|GOCSPX-)[\w-]{24}[\w-]*/,
  github_token: /gh[pousr]_[A-Za-z0-9]{30}\w*|github_pat_\w{30}\w*/,
  gitlab_token: /gl(?:pat|ptt|rt|dt)-[\w-]{20}[\w-]*/,
  slack_token: /(?:xox[abeprs]|xapp)-\d[\w-]{10}[\w-]*|hooks\.slack\.com\/services\/T[\w/]{30}[\w/]*/,
  stripe_key: /[sr]k_(?:live|test)_[A-Za-z0-9]{16}\w*/,
  webhook_secret: /whsec_[A-Za-z0-9+/]{24}[A-Za-z0-9+/=]*/,
  sendgrid_key: /SG\.[\w-]{22}\.[\w-]{43}/,
  npm_token: /npm_[A-Za-z0-9]{36}/,
  pypi_token: /pypi-AgE[\w-]{40}[\w-]*/,
  hugging_face_token: /hf_[A-Za-z0-9]{34}/,
  drover_key: /drv_[A-Za-z0-9]{40}/,
  jwt: /(?<![_-])eyJ[\w-]{8,4096}\.eyJ[\w-]{8,16384}\.[\w-]{16}[\w-]*/,
};

/** The first three characters of every format. Looking for these is several times quicker than trying the formats. */
const openings = /sk-|[sr]k_|AKI|ASI|LTA|AIz|ya2|GOC|gh[pousr]|git|gl[prd]|xox|xap|hoo|whs|SG\.|npm|pyp|hf_|drv|eyJ/g;

export type SecretKind = keyof typeof formats | "private_key" | "password" | "secret";

/** Not inside a word. An escape, as in a JSON string or an address, ends one. */
const wordStart = String.raw`(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|%[0-9A-F]{2}))`;
const anyFormat = new RegExp(
  `${wordStart}(?:${Object.entries(formats)
    .map(([kind, { source }]) => `(?<${kind}>${source})`)
    .join("|")})`,
  "y",
);

const addressPassword = /:\/\/[^\s/:"'<>[]{0,128}:(?!\d{1,5}[?#,;])([^\s/"'<>]{1,256})@(?=[\w[])/g;
const authorization = /authorization\\?["']?\]? ?[:=] ?\\?["']?(?:bearer|basic|token) ([\w.~+/=-]{16}[\w.~+/=-]*)/gi;

/** How the name of a secret ends. A bare "token" is left out, as pages and parsers have tokens too. */
const secretName =
  /pass(?:word|wd|phrase)|secret(?:[_-]?(?:access[_-]?)?key)?|(?:api|access|account|private|master|signing|encryption)[_-]?key|(?:access|auth|api|bearer|bot|refresh|session)[_-]?token/;
const assignment = new RegExp(
  String.raw`(?:${secretName.source}|_token|_pass)(?:\\?["'])?(?<sign>[ \t]{0,16}(?::=|=>?|:)[ \t]{0,16})(?<quote>\\?["'])?`,
  "gi",
);
const quoted = { value: /[^\s"'\\]*/y, end: /^\\?["']/ };
/** A value that code goes on from, with a bracket or a comma, is an expression. */
const bare = { value: /[\w!@#%^*+/=~.$-]*/y, end: /^(?:[\s&"'`，。]|\\[nr"]|;\w|$)/ };
const valueCharsMin = 8;
/** A longer value is not searched for assignments of its own, which keeps the time linear. */
const searchedCharsMax = 128;

/** What stands where a secret would: a reference, an example, or what a vault gives a sandbox. */
const standIn = /^[$%<{[(]|\$[{(]|\{\{|example|placeholder|redacted|change_?me|dummy|your[_-]|x{6}|\*{3}|\.{3}/i;

export function secretsIn(text: string): Span<SecretKind>[] {
  return merged<SecretKind>([
    ...privateKeysIn(text),
    ...formattedIn(text),
    ...valuesIn(text, addressPassword, "password", (value) => !/^(?:pass(?:word|wd)?|pwd?|secret|token)$/i.test(value)),
    ...valuesIn(text, authorization, "secret", (value) => /[\d=]|[a-z][A-Z]/.test(value)),
    ...assignedIn(text),
  ]);
}

function formattedIn(text: string): Span<SecretKind>[] {
  const spans: Span<SecretKind>[] = [];
  let done = 0;
  for (const { index: start } of matchesOf(openings, text)) {
    anyFormat.lastIndex = start;
    const match = start >= done && anyFormat.exec(text);
    if (!match) continue;
    const { 0: key, groups = {} } = match;
    done = start + key.length;
    const kind = Object.keys(groups).find((name) => groups[name]) as SecretKind;
    if (!/(?:EXAMPLE|[xX]{8})$/.test(key.slice(-8))) spans.push({ kind, start, end: done });
  }
  return spans;
}

/** Each match's one group. */
function valuesIn(text: string, pattern: RegExp, kind: SecretKind, isSecret: (value: string) => boolean) {
  return matchesOf(pattern, text).flatMap(({ index, 0: whole, 1: value = "" }) => {
    const start = index + whole.lastIndexOf(value);
    return isSecret(value) && !standIn.test(value) ? [{ kind, start, end: start + value.length }] : [];
  });
}

function assignedIn(text: string): Span<SecretKind>[] {
  const spans: Span<SecretKind>[] = [];
  let done = 0;
  for (const { index, 0: opening, groups: { sign, quote } = {} } of matchesOf(assignment, text)) {
    // GITHUB_TOKEN and DB_PASS, but not next_page_token and first_pass.
    if (index < done || /^_[tp]/.test(opening)) continue;
    const form = quote ? quoted : bare;
    const start = index + opening.length;
    form.value.lastIndex = start;
    const [value = ""] = form.value.exec(text) ?? [];
    const end = start + value.length;
    const isWhole = value.length >= valueCharsMin && form.end.test(text.slice(end, end + 2));
    const isSecret = isWhole && isLiteral(value, !!quote || sign === "=");
    if (isSecret) spans.push({ kind: /^_?pass/i.test(opening) ? "password" : "secret", start, end });
    if (isSecret || value.length > searchedCharsMax) done = end;
  }
  return spans;
}

/** A path, an address, a version, or the name of a header or a setting. */
const harmless =
  /^(?:[.~]{0,2}\/[a-z.]{2,16}\/|https?:|arn:|[\^~]?\d{1,4}\.\d{1,4}\.\d)|[._-](?:token|key|secret|password)$/;

/** Plain words are no secret. Where a variable could stand, a value must not look like a name either. */
function isLiteral(value: string, isSurelyText: boolean): boolean {
  if (standIn.test(value) || harmless.test(value)) return false;
  if (!/[A-Za-z]/.test(value) || !/\d|[A-Za-z][!@#%^*]/.test(value)) return false;
  return isSurelyText || /\d[a-z]|\d{4}|[!@#%^*+=]/.test(value);
}
