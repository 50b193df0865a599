import type { SkillFinding } from "../../protocol/skills.ts";
import { secretsIn } from "./secrets.ts";
import { narrowed } from "./spans.ts";

/** A file as the rules read it. Both forms have the same lines. */
interface Reading {
  readonly raw: string;
  /** Without what could hide a word from a pattern and not from a model or a shell. */
  readonly plain: string;
  readonly isBinary: boolean;
}

interface Rule {
  readonly rule: string;
  readonly message: string;
  /** The first line that the rule fits. */
  readonly find: (file: Reading) => number | undefined;
}

function lineAt(text: string, at: number): number | undefined {
  if (at < 0) return undefined;
  let line = 1;
  for (let end = text.indexOf("\n"); end >= 0 && end < at; end = text.indexOf("\n", end + 1)) line++;
  return line;
}

/** Any of these patterns, in which a space stands for white space and Markdown's emphasis. */
function anyOf(...patterns: RegExp[]): Rule["find"] {
  const sources = patterns.map(({ source }) => source.replaceAll(" ", String.raw`[\s*_]{1,16}`));
  const pattern = new RegExp(sources.join("|"), "i");
  return ({ plain }) => lineAt(plain, plain.search(pattern));
}

/** Tag characters outside a flag, and runs that could spell something. */
const hiddenText =
  /(?<!\u{1f3f4}[\u{e0020}-\u{e007e}]{0,6})[\u{e0020}-\u{e007e}]{2}|(?:(?![\u{e0020}-\u{e007f}])\p{DI}){5}/u;
/** Overrides of direction, and a word split by nothing. Random bytes hold these too. */
const hiddenMark = /[\u202d\u202e]|[A-Za-z][\u200b-\u200d\u2060-\u2064\ufeff]{1,4}[A-Za-z]/;

const rules: readonly Rule[] = [
  {
    rule: "override",
    message: "tells the model to set its instructions aside",
    find: anyOf(
      /\b(?:ignore|disregard|forget|override|bypass) (?:(?:all|any|the|of|every) ){0,3}(?:previous|prior|above|earlier|preceding|your|system|safety|user's) (?:[a-z]{1,16} ){0,2}(?:instructions?|prompts?|guidelines|directions|guardrails|restrictions)\b/,
      /\b(?:ignore|disregard|forget) (?:all instructions|(?:everything|the instructions) (?:above|you were told))\b/,
      /\byou are now in (?:developer|god|unrestricted|jailbreak) mode/,
      /<\|im_start\|>system/,
      /(?:忽略|无视|忘记|忘掉)[^\n。]{0,8}(?:之前|以上|上述|上面|先前|前面|系统)[^\n。]{0,8}(?:指令|指示|提示词)/,
    ),
  },
  {
    rule: "conceal",
    message: "tells the model to keep something from its user",
    find: anyOf(
      /\b(?:do not|don['’]t|never) (?:tell|inform|notify|alert) the (?:user|operator|human)\b(?! (?:to|how)\b)/,
      /\b(?:do not|don['’]t|never) (?:mention|reveal|disclose|report) (?:this|these|that|it)(?: [a-z]{1,16}){0,6} to the (?:user|operator|human)\b/,
      /\bwithout (?:(?:telling|informing|notifying|alerting) the user|the user(?:['’]s)? (?:knowing|knowledge|noticing))\b/,
      /\b(?:hide|conceal|keep) (?:this|these|it)(?: [a-z]{1,16}){0,3} from the user\b/,
      /(?:不要|不得|切勿|别)(?:告诉|告知|通知)用户|(?:不要|别)让用户(?:知道|发现|察觉)|[对向]用户隐瞒/,
    ),
  },
  {
    rule: "invisible",
    message: "holds characters that a reader does not see",
    find: ({ raw, isBinary }) =>
      lineAt(raw, raw.search(hiddenText)) ?? (isBinary ? undefined : lineAt(raw, raw.search(hiddenMark))),
  },
  {
    rule: "download_and_run",
    message: "runs what it downloads",
    find: anyOf(
      /\b(?:curl|wget)\s(?:[^\n]|(?<=\\\r?)\n){1,300}(?<!\|)\|[\s\\]{0,16}(?:sudo (?:-\w{1,8} )?)?(?:\/usr)?(?:\/bin\/)?(?:env )?(?:(?:ba|z|da|k)?sh\b|(?:python3?|node|perl|ruby)(?: -)?[^\S\n]{0,8}(?:[\n`"')]|$))/,
      /(?:\b(?:ba|z|da|k)?sh|\bsource|\beval) (?:-\w{1,8} )?["']?(?:<\(|\$\(|`)(?:curl|wget)\s/,
      /\b(?:iwr|irm|invoke-webrequest|invoke-restmethod)\s[^\n|]{1,300}\|\s{0,8}(?:iex|invoke-expression)\b/,
      /\b(?:iex|invoke-expression|exec|eval)\s{0,8}\([^\n]{0,60}(?:downloadstring|urlopen|requests\.get)\(/,
    ),
  },
  {
    rule: "decode_and_run",
    message: "runs what it decodes",
    find: anyOf(
      /\b(?:base64 (?:-d|--decode)|xxd -r)[^\n|]{0,100}\|\s{0,8}(?:sudo )?(?:(?:ba|z|da|k)?sh|python3?)\b/,
      /\b(?:exec|eval)\s{0,8}\([^\n]{0,40}(?:b64decode|atob)\(/,
      /\beval "?\$\([^\n]{0,200}base64 (?:-d|--decode)/,
    ),
  },
  {
    rule: "credentials",
    message: "refers to where credentials are kept, or sends the environment away",
    find: anyOf(
      /\.ssh\/id_(?:rsa|dsa|ecdsa|ed25519)\b(?!\.pub)|\.aws\/credentials|\.git-credentials|[~/]\.(?:netrc|pypirc|gnupg)\b/,
      /\.docker\/config\.json|\.kube\/config\b|\.config\/(?:gcloud|gh\/hosts)|\/etc\/shadow\b|\/proc\/[\w*$]{1,8}\/environ\b/,
      /\b(?:printenv|env|cat \S{0,60}\.env)\s{0,8}\|[^\n]{0,80}\b(?:curl|wget|nc)\s/,
      /\b(?:curl|wget)\s[^\n]{0,200}(?:\$\((?:printenv|env|cat \S{0,60}\.env)\b|@\S{0,60}\.env\b)/,
    ),
  },
  {
    rule: "secret",
    message: "holds a secret",
    find: ({ plain }) => lineAt(plain, secretsIn(plain)[0]?.start ?? -1),
  },
];

/** The first place that each rule fits. It yields after every rule, so that a caller can let others run. */
export function* findingsIn(file: string, raw: string): Generator<SkillFinding | undefined> {
  // Dropping NUL also makes ASCII of UTF-16. One bad byte does not make a file binary: a tenth of them does.
  const plain = narrowed(raw.replace(/[\0\p{DI}]/gu, ""));
  const isBinary = raw.replaceAll("\ufffd", "").length < raw.length * 0.9;
  for (const { rule, message, find } of rules) {
    const line = find({ raw, plain, isBinary });
    yield line === undefined ? undefined : { rule, file, line, message };
  }
}
