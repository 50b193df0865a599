import { stripVTControlCharacters } from "node:util";

/** Text from models, tools and servers stays text: nothing in it can move the cursor or command the terminal. */

const commanding = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** All that a terminal would obey, not show, or show as a plain space. */
const hidden = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

/** For reading. It is safe on pieces too, as no piece keeps the character that begins a sequence. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(commanding, "");
}

/** For a cell of a table, which must not begin a row of its own. */
export function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, " ");
}

/** For deciding. Nothing is left out: a character that would not show is spelt out, as in ‹U+202E›. */
export function revealed(text: string): string {
  return text.replace(hidden, (character) => `‹U+${hex(character.codePointAt(0)).toUpperCase()}›`);
}

/** The same for a name, which must stay on its line. */
export function label(text: string): string {
  return revealed(text).replaceAll("\n", "‹U+000A›");
}

/** JSON text, or a piece of it, with the same value. `JSON.stringify` alone lets C1 controls and overrides through. */
export function inertJson(json: string): string {
  return json.replace(hidden, (character) => character.replace(/./gs, (unit) => `\\u${hex(unit.charCodeAt(0))}`));
}

const hex = (code = 0) => code.toString(16).padStart(4, "0");
