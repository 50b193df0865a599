import { UnstyledButton } from "@mantine/core";
import { type ReactNode, useState } from "react";
import classes from "./code.module.css";
import { Revealed } from "./revealed.tsx";
import { Copy } from "./text.tsx";

/** Long content is cut short, says by how much, and unfolds a stretch at a time, so that no click stalls the page. */

const unfoldLines = 1000;
/** A longer line counts as several. */
const lineChars = 160;

/** How many of `total` lines to show, and the buttons that change that. Hiding only a few would save no room. */
export function useFold(total: number, folded: number): [shown: number, buttons: ReactNode] {
  const [more, setMore] = useState(0);
  const shown = total <= folded + more + 3 ? total : folded + more;
  const buttons = (shown < total || more > 0) && (
    <div className={classes.fold}>
      {shown < total && (
        <UnstyledButton aria-expanded={false} onClick={() => setMore(more + unfoldLines)}>
          {total - shown > unfoldLines + 3 ? `Show ${unfoldLines} of` : "Show"} {total - shown} more lines
        </UnstyledButton>
      )}
      {more > 0 && (
        <UnstyledButton aria-expanded onClick={() => setMore(0)}>
          Show less
        </UnstyledButton>
      )}
    </div>
  );
  return [shown, buttons];
}

const line = new RegExp(`[^\\n]{1,${lineChars}}\\n?|\\n`, "gu");

interface FoldedProps {
  readonly text: string;
  /** How many to show at first. */
  readonly lines?: number;
  /** How many of the last to show as well, as output often ends with what matters. */
  readonly lastLines?: number;
  /** A command is shown strictly from left to right, as a shell reads it. Prose is shown as its writer saw it. */
  readonly kind?: "command" | "prose";
}

/** Text as it is, such as a tool's input or output. */
export function Folded({ text, lines = 12, lastLines = 0, kind }: FoldedProps) {
  const all = text.match(line) ?? [];
  const end = Math.max(all.length - lastLines, 0);
  const [shown, buttons] = useFold(end, lines);
  const stretch = (some: string[]) => (
    <pre className={classes.text} data-kind={kind}>
      {kind === "prose" ? some.join("") : <Revealed isCommand={kind === "command"}>{some.join("")}</Revealed>}
    </pre>
  );
  return (
    <div className={classes.block}>
      {stretch(shown < end ? all.slice(0, shown) : all)}
      <div className={classes.copy}>
        <Copy text={text} label="Copy" />
      </div>
      {buttons}
      {shown < end && lastLines > 0 && stretch(all.slice(end))}
    </div>
  );
}
