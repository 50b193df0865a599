import classes from "./code.module.css";

/** Characters that print as nothing or move their neighbours, but for line ends, tabs and the joints of an emoji. */
const hidden =
  /((?:(?![\n\t]|\r\n|(?<=\p{Extended_Pictographic})\uFE0F|(?<=\p{Extended_Pictographic}[\uFE0F\p{Emoji_Modifier}]?)\u200D)[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])+)/u;

/** To a shell, a space that is not ASCII is part of a word, so `#` after it begins no comment. Nor does `\` escape CRLF. */
const hiddenInCommand =
  /((?:(?![\n\t ]|(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

const spelt = (run: string) =>
  Array.from(run, (each) => `‹U+${each.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`).join("");

/** Text in which nothing is hidden: a character that would not show is spelt out, as in ‹U+202E›. */
export function Revealed({ children: text, isCommand }: { children: string; isCommand?: boolean }) {
  return text.split(isCommand ? hiddenInCommand : hidden).map((piece, index) =>
    index % 2 === 0 ? (
      piece
    ) : (
      <mark key={index} className={classes.hidden} title="Characters that would not show">
        {spelt(piece)}
      </mark>
    ),
  );
}
