import type { IncomingHttpHeaders } from "node:http";
import { Refused } from "../../net/guard.ts";
import type { LentCredential } from "../../protocol/egress.ts";
import { limits } from "../../protocol/limits.ts";
import { inJson, inUrl, spellingsOf } from "../../protocol/spellings.ts";

/** Bytes are held in strings here, one to a character, as Node holds a header's. */
const bytesOf = (text: string) => Buffer.from(text).toString("latin1");

/** A secret's spellings, as bytes. */
export const formsOf = (secret: string) => spellingsOf(secret).map(bytesOf);

/** Puts secrets in the place of their placeholders, in one request. */
export class Swap {
  readonly used = new Set<LentCredential>();
  /** The Basic credentials that it has encoded. */
  readonly encoded: string[] = [];
  readonly #credentials: readonly LentCredential[];
  #count = 0;

  constructor(credentials: readonly LentCredential[]) {
    this.#credentials = credentials;
  }

  headers(headers: IncomingHttpHeaders): IncomingHttpHeaders {
    const swapped = (value: string) => {
      const [, basic] = /^basic +([\w+/=]+)$/i.exec(value) ?? [];
      if (!basic) return this.#swapped(value, "header");
      const plain = Buffer.from(basic, "base64").toString("latin1");
      const real = this.#swapped(plain, "header");
      if (real === plain) return this.#swapped(value, "header");
      const encoded = Buffer.from(real, "latin1").toString("base64");
      this.encoded.push(encoded);
      return `Basic ${encoded}`;
    };
    return Object.fromEntries(
      Object.entries(headers).map(([name, value]) => [name, typeof value === "string" ? swapped(value) : value]),
    );
  }

  /** A secret is escaped as the client would have escaped it. curl calls any body a form, so JSON is known by its look too. */
  body(body: Buffer, type = ""): Buffer {
    const text = body.toString("latin1");
    const isJson = /json/i.test(type) || /^\s*[{[]/.test(text.slice(0, 64));
    const spell = isJson ? inJson : /x-www-form-urlencoded/i.test(type) ? inUrl : undefined;
    return Buffer.from(this.#swapped(text, "body", spell), "latin1");
  }

  #swapped(text: string, place: "header" | "body", spell = (secret: string) => secret): string {
    return this.#credentials.reduce((rest, credential) => {
      if (!credential[place]) return rest;
      return rest.replaceAll(credential.placeholder, () => {
        if (++this.#count > limits.swapsMax)
          throw new Refused(`a request can hold ${limits.swapsMax} placeholders at most`);
        this.used.add(credential);
        return bytesOf(spell(credential.secret));
      });
    }, text);
  }
}
