import { searchLimits } from "./limits.ts";

/** Text becomes terms here, so that both databases index the same ones and neither ever sees a query's own text. */

const unspacedScripts = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
const unspacedLetter = `[[\\p{L}\\p{M}\\p{N}]&&[${unspacedScripts.map((script) => `\\p{scx=${script}}`).join("")}]]`;
const runs = new RegExp(`(${unspacedLetter}+)|[[\\p{L}\\p{M}\\p{N}]--${unspacedLetter}]+`, "gv");
let segmenter: Intl.Segmenter | undefined;
/** Made at first use, as it loads a dictionary. */
const words = () => (segmenter ??= new Intl.Segmenter("ja", { granularity: "word" }));

/** A match on one of these says nothing, and would outrank a match by meaning. */
const stopWords = new Set(
  `a about an and are as at be been but by can did do does for from had has have he her his how i if in into is it its
   me my no not of on or our s she should so t than that the their them then there these they this to was we were what
   when where which who why will with you your`.split(/\s+/),
);

function fold(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize()
    .toLowerCase();
}

/** Where no spaces mark the words, each pair of neighbours is a term, beside the characters that `singles` picks. */
function termsOf(text: string, singles: (run: string) => string[]): string[] {
  return [...fold(text).matchAll(runs)].flatMap(([run, unspaced]) => {
    const characters = Array.from(run);
    if (!unspaced) return stopWords.has(run) ? [] : [characters.slice(0, searchLimits.termCharsMax).join("")];
    return [...singles(run), ...characters.slice(1).map((character, index) => `${characters[index]}${character}`)];
  });
}

export function documentTerms(text: string): string[] {
  return termsOf(text, (run) => Array.from(run));
}

/** A single character counts only where it is a word, or a search for 京都 would find 東京. */
export function queryTerms(text: string): string[] {
  const oneCharacterWords = (run: string) =>
    /^.$/u.test(run)
      ? [run]
      : Array.from(words().segment(run), ({ segment }) => segment).filter((word) => /^\p{sc=Han}$/u.test(word));
  return [...new Set(termsOf(text, oneCharacterWords))].slice(0, searchLimits.queryTermsMax);
}
