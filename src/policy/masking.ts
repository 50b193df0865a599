import { createHmac } from "node:crypto";
import type { PersonalKind } from "../protocol/interception.ts";
import { personalDataIn } from "./scanners/personal-data.ts";
import { replaceSpans } from "./scanners/spans.ts";
import { promptEditor } from "./texts.ts";

const labels: Record<PersonalKind, string> = { email: "EMAIL", phone: "PHONE", card: "CARD", resident_id: "IDNO" };
const tagLetters = 12;
/** Only letters, so that it is one word in a command, an address or Markdown, and no scanner takes it for a number. */
const placeholders = new RegExp(`(?:${Object.values(labels).join("|")})_[a-z]{${tagLetters}}`, "g");

/**
 * Swaps personal data for placeholders, and back. A placeholder depends only on the key and on the value as it is
 * written, so another process makes the same one, and restoring gives back the very characters.
 */
export class Masker {
  readonly #key: Buffer;
  readonly #kinds: readonly PersonalKind[];
  readonly #values = new Map<string, string>();

  constructor(key: Buffer, kinds: readonly PersonalKind[]) {
    this.#key = key;
    this.#kinds = kinds;
  }

  readonly mask = (text: string): string =>
    replaceSpans(text, personalDataIn(text, this.#kinds), (kind, value) => {
      const digest = createHmac("sha256", this.#key).update(value).digest().subarray(0, tagLetters);
      const placeholder = `${labels[kind]}_${String.fromCharCode(...digest.map((byte) => 97 + (byte % 26)))}`;
      this.#values.set(placeholder, value);
      return placeholder;
    });

  readonly maskPrompt = promptEditor(this.mask);

  /** Restores only what this one has masked. No value holds a quote or a backslash, so JSON stays JSON. */
  readonly restore = (text: string): string => text.replace(placeholders, (found) => this.#values.get(found) ?? found);
}
