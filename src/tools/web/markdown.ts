import { isProbablyReaderable, Readability } from "@mozilla/readability";
import { parseHTML } from "linkedom";
import Turndown from "turndown";

/** From a page to what a person would see of it. Its time is not linear, so only `PageReader`'s threads run it. */

/** As much of the DOM as is used here. */
interface Element {
  readonly textContent: string | null;
  readonly innerHTML: string;
  readonly nodeName: string;
  getAttribute(name: string): string | null;
  setAttribute(name: string, value: string): void;
  removeAttribute(name: string): void;
  querySelectorAll(selector: string): ArrayLike<Element>;
  remove(): void;
}

const all = (root: Element, selector: string) => Array.from(root.querySelectorAll(selector));

const neverShown = `script, style, title, meta, link, base, template, noscript, noembed, noframes, iframe, object, embed,
  svg, canvas, audio, video, select, datalist, input, dialog:not([open]), [hidden], [aria-hidden=true]`;

const hidingStyle = new RegExp(
  `(^|;)(${[
    "display:none",
    "visibility:(hidden|collapse)",
    "color:transparent",
    String.raw`(opacity|font-size):0*\.?0+[a-z%]*`,
    String.raw`(left|top|text-indent):-\d{4,}[a-z]*`,
  ].join("|")})(!important)?(;|$)`,
);

const showingStyle = /(^|;)(display:|visibility:visible|opacity:1)/;

/** Zero-width spaces, overrides of direction, and the tag characters that can spell out a whole unseen sentence. */
const invisible = /[\u200b\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

export function markdownOf(html: string, url: string): string {
  // This parser supplies no missing <html> or <body>, and takes a second one as any other element.
  const { document } = parseHTML(`<html><body>${html.replace(/<!doctype[^>]*>/i, "")}</body></html>`);
  const body: Element = document.documentElement;
  const title = all(body, "title")[0]?.textContent?.replace(/\s+/g, " ").trim();
  resolveLinks(body, url);
  for (const element of [...hiddenByStyle(body), ...all(body, neverShown)]) element.remove();

  const whole = { html: body.innerHTML, chars: charsIn(body.textContent) };
  const article = isProbablyReaderable(document) ? new Readability(document).parse() : null;
  // Menus and footers go, unless so much would go with them that the page cannot have been an article.
  const isArticle = article?.content && charsIn(article.textContent) * 2 > whole.chars;
  const text = converter().turndown((isArticle && article.content) || whole.html);
  return (title && !text.startsWith("# ") ? `# ${title}\n\n${text}` : text).replace(invisible, "");
}

const charsIn = (text?: string | null) => text?.replace(/\s+/g, "").length ?? 0;

/** Rules are taken in their order, without regard to which selector is the more specific. */
function hiddenByStyle(root: Element): Element[] {
  const hidden = new Set<Element>();
  const apply = (style: string, matching: () => Element[]) => {
    const plain = style.toLowerCase().replace(/\/\*.*?\*\/|\s+/gs, "");
    if (hidingStyle.test(plain)) for (const element of matching()) hidden.add(element);
    else if (hidden.size > 0 && showingStyle.test(plain)) for (const element of matching()) hidden.delete(element);
  };
  const sheets = all(root, "style").filter((sheet) => !sheet.getAttribute("media")?.includes("print"));
  for (const { selector, style } of sheets.flatMap((sheet) => plainRules(sheet.textContent ?? ""))) {
    try {
      apply(style, () => all(root, selector));
    } catch {
      // The selector is one that this parser does not know.
    }
  }
  for (const element of all(root, "[style]")) apply(element.getAttribute("style") ?? "", () => [element]);
  // A page that hides all of itself shows it again from a script.
  return [...hidden].filter(({ nodeName }) => !/^(html|body)$/i.test(nodeName));
}

/** The rules of a style sheet that hold on any screen. */
function plainRules(css: string): { selector: string; style: string }[] {
  const rules = [];
  let [depth, selector] = [0, ""];
  for (const [, text = "", brace] of css.replace(/\/\*.*?(\*\/|$)/gs, "").matchAll(/([^{}]*)([{}]|$)/g)) {
    if (brace === "{" && depth++ === 0) selector = text.slice(text.lastIndexOf(";") + 1).trim();
    if (brace === "}" && depth > 0 && --depth === 0 && !selector.startsWith("@")) rules.push({ selector, style: text });
  }
  return rules;
}

function resolveLinks(root: Element, url: string): void {
  const base = URL.parse(all(root, "base[href]")[0]?.getAttribute("href") ?? "", url)?.href ?? url;
  for (const element of all(root, "a, img")) {
    const attribute = element.nodeName === "A" ? "href" : "src";
    const given = element.getAttribute(attribute);
    const target = given && !given.startsWith("#") ? URL.parse(given, base) : null;
    if (target && /^(https?|mailto):$/.test(target.protocol)) element.setAttribute(attribute, target.href);
    else element.removeAttribute(attribute);
    // Only a pointer that rests on the element would show it.
    element.removeAttribute("title");
  }
}

function converter(): Turndown {
  const turndown = new Turndown({ headingStyle: "atx", codeBlockStyle: "fenced", bulletListMarker: "-" });
  // A model reads snake_case better without backslashes, and nothing renders the result.
  turndown.escape = (text) => text;
  const inline = (content: string) => content.trim().replace(/\s*\n\s*/g, " ");
  return turndown
    .remove(["script", "style"])
    .addRule("link", {
      filter: "a",
      replacement: (content, link: Element) => {
        const href = link.getAttribute("href");
        return href && content.trim() ? `[${inline(content)}](${href})` : content;
      },
    })
    .addRule("cell", { filter: ["th", "td"], replacement: (content) => ` ${inline(content).replaceAll("|", "\\|")} |` })
    .addRule("row", { filter: "tr", replacement: (content) => `|${content}\n` })
    .addRule("rows", { filter: ["thead", "tbody", "tfoot"], replacement: (content) => content })
    .addRule("caption", { filter: "caption", replacement: (content) => `${inline(content)}\n\n` })
    .addRule("table", {
      filter: "table",
      replacement: (content) =>
        `\n\n${content.replace(/^\|.*\n/m, (head) => `${head}|${" --- |".repeat(head.split(" |").length - 1)}\n`)}\n\n`,
    });
}
