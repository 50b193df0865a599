import { Stack } from "@mantine/core";
import { Fragment } from "react";
import classes from "./code.module.css";
import { Diff } from "./diff.tsx";
import { Folded } from "./folded.tsx";
import { Revealed } from "./revealed.tsx";

type Input = Readonly<Record<string, unknown>>;

/** A value that is longer, or has several lines, gets a block of its own. */
const inlineChars = 200;

/** How many lines show at first. A command's last may be the one that matters, so only a huge one is folded. */
const usualLines = { command: 1000, other: 40 };

/** The part of a call that has a form of its own, and the arguments that this leaves over. */
function mainPart(name: string, input: Input, given: number | undefined) {
  const lines = given ?? usualLines.other;
  const { command, ...besideCommand } = input;
  if (name === "bash" && typeof command === "string")
    return { main: <Folded text={command} lines={given ?? usualLines.command} kind="command" />, rest: besideCommand };
  const { content, ...besideContent } = input;
  if (name === "write" && typeof content === "string" && content)
    return { main: <Diff before="" after={content} isExcerpt lines={lines} />, rest: besideContent };
  const { old_string: before, new_string: after, ...besideEdit } = input;
  if (name === "edit" && typeof before === "string" && typeof after === "string")
    return { main: <Diff before={before} after={after} isExcerpt lines={lines} />, rest: besideEdit };
  return { main: null, rest: input };
}

function Value({ value, lines }: { value: unknown; lines: number }) {
  const isText = typeof value === "string" && value !== "";
  const brief = isText ? value : JSON.stringify(value);
  if (brief.length <= inlineChars && !brief.includes("\n")) return <Revealed>{brief}</Revealed>;
  return <Folded text={isText ? value : JSON.stringify(value, null, 2)} lines={lines} />;
}

interface CallInputProps {
  readonly name: string;
  readonly input: Input;
  /** How many of a long argument to show at first. */
  readonly lines?: number;
  /** An argument that the caller has shown already. */
  readonly without?: string;
}

/** A call's arguments, fit for someone who is to approve it: none is left out, and nothing in them is hidden. */
export function CallInput({ name, input, lines, without }: CallInputProps) {
  const given = Object.fromEntries(Object.entries(input).filter(([key]) => key !== without));
  const { main, rest } = mainPart(name, given, lines);
  const others = Object.entries(rest);
  if (!main && others.length === 0) return null;
  return (
    <Stack gap={6} miw={0}>
      {others.length > 0 && (
        <dl className={classes.arguments}>
          {others.map(([key, value]) => (
            <Fragment key={key}>
              <dt>
                <Revealed>{key}</Revealed>
              </dt>
              <dd>
                <Value value={value} lines={lines ?? usualLines.other} />
              </dd>
            </Fragment>
          ))}
        </dl>
      )}
      {main}
    </Stack>
  );
}
