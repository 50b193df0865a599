import { Anchor } from "@mantine/core";
import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Folded } from "./folded.tsx";
import classes from "./markdown.module.css";

/** Text that is longer, or nested deeper, than anyone writes would stall the parser, and is shown as it is. */
const charsMax = 50_000;
const tooDeep = /^(?:[ \t]*(?:>|[-+*] |\d{1,9}[.)] )){24}|[[*_]{200}/m;

const safeUrl = (url: string) => (/^(https?:\/\/|mailto:)/i.test(url) ? url : undefined);

/** A link that a model or a user gave. Unless it leads to the web or to mail, it is only text. */
export function Outside({ href = "", children }: { href?: string; children: ReactNode }) {
  if (!safeUrl(href)) return children;
  return (
    <Anchor href={href} title={href} target="_blank" rel="noreferrer" underline="always" inherit>
      {children}
    </Anchor>
  );
}

const components: Components = {
  a: ({ href, children }) => <Outside href={href}>{children}</Outside>,
  // Fetching an image would tell its host whatever the model has put in the address.
  img: ({ src, alt }) => <Outside href={typeof src === "string" ? src : ""}>[Image{alt && `: ${alt}`}]</Outside>,
  // The page's own headings are the first two levels.
  h1: "h3",
  h2: "h3",
  h3: "h4",
  input: ({ checked }) => (checked ? "☑" : "☐"),
  pre: ({ node }) => {
    const [code] = node?.children ?? [];
    const [text] = code?.type === "element" ? code.children : [];
    return <Folded text={text?.type === "text" ? text.value.replace(/\n$/, "") : ""} lines={60} />;
  },
  table: ({ children }) => (
    <div className={classes.table} tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
};

const plugins = [remarkGfm];

/** GitHub's Markdown. HTML in it stays text, and nothing in it is fetched. */
export const Markdown = memo(function Markdown({ children: text }: { children: string }) {
  if (text.length > charsMax || tooDeep.test(text)) return <Folded text={text} lines={60} />;
  return (
    <div className={classes.markdown}>
      <ReactMarkdown remarkPlugins={plugins} components={components} urlTransform={safeUrl}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
