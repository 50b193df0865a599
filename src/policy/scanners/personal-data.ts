import { getCountries, getCountryCallingCode, Metadata } from "libphonenumber-js/min";
import type { PersonalKind } from "../../protocol/interception.ts";
import { matchesOf, merged, narrowed, replaceSpans, type Span } from "./spans.ts";

interface Form {
  readonly kind: PersonalKind;
  readonly pattern: RegExp;
  /** How much of a match is the number: all, some or none. */
  readonly extent: (found: string) => number;
}

const digitsOf = (text: string) => text.replace(/[^\dXx]/g, "");
const allIf = (holds: (digits: string) => boolean) => (found: string) => (holds(digitsOf(found)) ? found.length : 0);

/** A number may touch a word, as in "tel13800138000", but is no part of a longer number or of a hexadecimal one. */
function form(kind: PersonalKind, { source }: RegExp, extent: Form["extent"] = (found) => found.length): Form {
  return { kind, extent, pattern: new RegExp(String.raw`(?<!\d[a-f]{0,8})(?:${source})(?![a-f]{0,8}\d)`, "gi") };
}

/** What an earlier form has taken, a later one does not see. */
const forms: readonly Form[] = [
  form("resident_id", /[1-9](?:[ -]?\d){5}[ -]?(?:19|20)(?:[ -]?\d){9}[ -]?[\dx]/, allIf(isResidentId)),
  form("phone", /\+[1-9]\d{0,14}(?:(?:[ .-]| ?\(|\)[ -]?)\d{1,12}){0,6}/, internationalExtent),
  form("card", /(?<!\d\.)[2-6]\d{12,18}|[2-6]\d{3}(?:(?: {1,2}|[.-]| - )\d{4}){3}/, allIf(passesLuhn)),
  form("card", /[2-6]\d{3}(?:(?:[ -]\d{4}){3}[ -]\d{1,3}|[ -]\d{6}[ -]\d{4,5})|6\d{5} \d{13}/, allIf(passesLuhn)),
  form("card", /[2-6]\d{3}(?:[ -]\d{4}){2}[ -]\d{1,3}/, allIf(passesLuhn)),
  // China's mobiles, North America, and the countries that dial a 0 first.
  form(
    "phone",
    /(?:(?:00)?86[ -]?)?1[3-9]\d(?:[ -]?\d{4}[ -]?\d{4}|\.\d{4}\.\d{4}|\d[ -]\d{3}[ -]\d{4}|\d[ -]\d{4}[ -]\d{3})/,
  ),
  form("phone", /(?:1[ .-])?(?:\([2-9]\d\d\)[ -]?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}/),
  form(
    "phone",
    /(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ -])\d{3,4}[ -]?\d{3,4}|0[1-9](?:[ .]\d\d){4}/,
    allIf((digits) => digits.length >= 10),
  ),
  form(
    "phone",
    /(?=\d{3})(?<=(?:phone|\btel|mobile|fax|电话|手机)(?:[ _]?number|号码?)?["':=. ]{1,5})\d{3,4}[ -]?\d{4,8}/,
  ),
];

const localPart = /[\w.+\u00c0-\u024f-]/;
const domain = /(?:[a-z0-9\u00c0-\u024f-]{1,63}\.){1,8}[a-z]{2,24}/iy;
const localCharsMax = 64;

export function personalDataIn(given: string, kinds: readonly PersonalKind[]): Span<PersonalKind>[] {
  let text = plain(given);
  let spans: Span<PersonalKind>[] = [];
  const take = (found: Span<PersonalKind>[]) => {
    spans = spans.concat(found);
    text = replaceSpans(text, found, (_, piece) => "\0".repeat(piece.length));
  };
  if (kinds.includes("email")) take(emailsIn(text));
  for (const each of forms) if (kinds.includes(each.kind)) take(numbersIn(text, each));
  return merged(spans);
}

/** The same length, with one form of each digit, space and dash. An escape in a JSON string is no part of a word. */
function plain(text: string): string {
  return narrowed(text)
    .replace(/[\u00a0\u2007\u2009\u202f\u3000]/g, " ")
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replace(/\\(?:[nrt]|u[0-9a-f]{4})/g, (escaped) => "\0".repeat(escaped.length));
}

function emailsIn(text: string): Span<"email">[] {
  const spans: Span<"email">[] = [];
  for (const { index, 0: sign } of matchesOf(/@|%40/g, text)) {
    const earliest = Math.max(index - localCharsMax, spans.at(-1)?.end ?? 0);
    let start = index;
    while (start > earliest && localPart.test(text.charAt(start - 1))) start--;
    while (start < index && ".+-".includes(text.charAt(start))) start++;
    domain.lastIndex = index + sign.length;
    const [host] = (start < index && domain.exec(text)) || [];
    // Neither git@github.com nor icon@2x.png is a person.
    if (host && text.slice(start, index) !== "git" && !/^\dx\.[a-z]{3,4}$/.test(host))
      spans.push({ kind: "email", start, end: domain.lastIndex });
  }
  return spans;
}

function numbersIn(text: string, { kind, pattern, extent }: Form): Span<PersonalKind>[] {
  const spans: Span<PersonalKind>[] = [];
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const length = extent(match[0]);
    if (length > 0) spans.push({ kind, start: match.index, end: match.index + length });
    // A true number may begin inside a false one.
    pattern.lastIndex = match.index + Math.max(length, 1);
  }
  return spans;
}

/** Such as "44 10": a country's code, and a length that its numbers have. The library's own parser is far slower. */
const numberLengths = new Set(
  getCountries().flatMap((country) => {
    const metadata = new Metadata();
    metadata.selectNumberingPlan(country);
    const lengths = metadata.numberingPlan?.possibleLengths() ?? [];
    return lengths.map((length) => `${getCountryCallingCode(country)} ${length}`);
  }),
);

/** Other numbers may follow a phone's. It ends at the last group that leaves it a length that its country has. */
function internationalExtent(found: string): number {
  const ends = matchesOf(/\d+/g, found).map(({ index, 0: group }) => index + group.length);
  const fits = (end: number) => {
    const digits = digitsOf(found.slice(0, end).replace("(0)", ""));
    return (
      digits.length >= 8 && [1, 2, 3].some((at) => numberLengths.has(`${digits.slice(0, at)} ${digits.length - at}`))
    );
  };
  return ends.findLast(fits) ?? 0;
}

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let place = 0; place < digits.length; place++) {
    const value = Number(digits[digits.length - 1 - place]) * (1 + (place % 2));
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10 === 0;
}

/** A date of birth, and the check character of ISO 7064 MOD 11-2. */
function isResidentId(digits: string): boolean {
  if (!/^\d{10}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])/.test(digits)) return false;
  let sum = 0;
  for (const char of digits) sum = (sum * 2 + (char > "9" ? 10 : Number(char))) % 11;
  return sum === 1;
}
