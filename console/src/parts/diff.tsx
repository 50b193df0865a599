import { Text } from "@mantine/core";
import { diffWordsWithSpace, parsePatch, type StructuredPatchHunk, structuredPatch } from "diff";
import { useMemo } from "react";
import classes from "./code.module.css";
import { Folded, useFold } from "./folded.tsx";
import { Revealed } from "./revealed.tsx";

/** Past so many changed lines, or words of one line, all is shown as replaced: finding the least change would stall the page. */
const editsMax = { lines: 1000, words: 24 };

interface Line {
  readonly kind: "added" | "removed" | "kept" | "note";
  readonly text: string;
  readonly number?: number;
  /** The line that this one replaces, or is replaced by. */
  readonly twin?: string;
}

const kinds: Record<string, Line["kind"]> = { "+": "added", "-": "removed", "\\": "note" };
const signs = { added: "+", removed: "−", kept: "", note: "" };
const tags = { added: "ins", removed: "del", kept: "span", note: "span" } as const;

function linesOf({ oldStart, newStart, lines: marked }: StructuredPatchHunk): Line[] {
  const next = { old: oldStart, new: newStart };
  const lines = marked.map((each): Line => {
    const [kind, text] = [kinds[each.charAt(0)] ?? "kept", each.slice(1)];
    if (kind === "note") return { kind, text };
    if (kind === "kept") next.old++;
    return { kind, text, number: kind === "removed" ? next.old++ : next.new++ };
  });
  const signsInOrder = marked.map((each) => each.charAt(0) || " ").join("");
  for (const { 1: removed = "", 2: added = "", index } of signsInOrder.matchAll(/(-+)(\+*)/g)) {
    if (removed.length !== added.length) continue;
    const run = lines.slice(index, index + 2 * added.length);
    for (const [at, line] of run.entries()) lines[index + at] = { ...line, twin: run.at(at - added.length)?.text };
  }
  return lines;
}

const joined = (hunks: readonly StructuredPatchHunk[]) =>
  hunks.flatMap((hunk, index): Line[] => [
    ...(index > 0 ? [{ kind: "note", text: "⋯" } as const] : []),
    ...linesOf(hunk),
  ]);

function compare(before: string, after: string, isExcerpt: boolean): Line[] {
  // Where an excerpt ends says nothing of how its file does.
  const ended = (text: string) => (isExcerpt && text ? `${text}\n` : text);
  const bothEnd = [before, after].every((text) => !text || text.endsWith("\n"));
  const [old, now] = bothEnd ? [before, after] : [ended(before), ended(after)];
  const options = { context: isExcerpt ? Number.MAX_SAFE_INTEGER : 3, maxEditLength: editsMax.lines };
  const patch = structuredPatch("", "", old, now, undefined, undefined, options);
  if (patch) return joined(patch.hunks);
  const all = (kind: Line["kind"], text: string) =>
    (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map((each, index) => ({
      kind,
      text: each.replace("\n", ""),
      number: index + 1,
    }));
  return [...all("removed", old), ...all("added", now)];
}

function Words({ line: { kind, text, twin } }: { line: Line }) {
  const [old, now] = kind === "added" ? [twin, text] : [text, twin];
  const words = old && now && diffWordsWithSpace(old, now, { maxEditLength: editsMax.words });
  if (!words) return <Revealed>{text}</Revealed>;
  return words
    .filter((each) => !(kind === "added" ? each.removed : each.added))
    .map(({ value, added, removed }, index) => (
      <span key={index} className={added || removed ? classes.changed : undefined}>
        <Revealed>{value}</Revealed>
      </span>
    ));
}

function Lines({ lines, isNumbered, folded }: { lines: readonly Line[]; isNumbered: boolean; folded: number }) {
  const [shown, buttons] = useFold(lines.length, folded);
  if (lines.length === 0)
    return (
      <Text size="sm" c="dimmed">
        No difference
      </Text>
    );
  return (
    <div className={classes.block}>
      <div className={classes.diff}>
        {lines.slice(0, shown).map((line, index) => {
          const Tag = tags[line.kind];
          return (
            <Tag key={index} data-kind={line.kind}>
              {isNumbered && <span className={classes.number} data-text={line.number} />}
              <span className={classes.sign} data-text={signs[line.kind]} />
              <span>
                <Words line={{ ...line, text: line.text.replace(/\r$/, "␍"), twin: line.twin?.replace(/\r$/, "␍") }} />
              </span>
            </Tag>
          );
        })}
      </div>
      {buttons}
    </div>
  );
}

interface DiffProps {
  readonly before: string;
  readonly after: string;
  /** The two are parts of a file, so all of them is shown, with no line numbers. */
  readonly isExcerpt?: boolean;
  /** How many to show at first. */
  readonly lines?: number;
}

export function Diff({ before, after, isExcerpt = false, lines: folded = 200 }: DiffProps) {
  const lines = useMemo(() => compare(before, after, isExcerpt), [before, after, isExcerpt]);
  return <Lines lines={lines} isNumbered={!isExcerpt} folded={folded} />;
}

/** Undefined if it has no hunks to show, as when it was cut short or is of a binary file. */
function readPatch(patch: string): Line[] | undefined {
  try {
    const files = parsePatch(patch);
    if (files.some(({ hunks }) => hunks.length === 0)) return undefined;
    return files.flatMap(({ newFileName = "", hunks }): Line[] => [
      ...(files.length > 1 ? [{ kind: "note", text: newFileName } as const] : []),
      ...joined(hunks),
    ]);
  } catch {
    return undefined;
  }
}

/** A unified patch. */
export function Patch({ patch, lines: folded = 200 }: { patch: string; lines?: number }) {
  const lines = useMemo(() => readPatch(patch), [patch]);
  return lines ? <Lines lines={lines} isNumbered folded={folded} /> : <Folded text={patch} lines={folded} />;
}
