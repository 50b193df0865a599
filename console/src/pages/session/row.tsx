import { Anchor, Badge } from "@mantine/core";
import {
  ChartGantt,
  CirclePause,
  CirclePlay,
  CircleStop,
  Flag,
  GitFork,
  Layers,
  Lightbulb,
  type LucideIcon,
  Network,
  Pencil,
  RefreshCw,
  Shield,
  Undo2,
} from "lucide-react";
import { type Dispatch, memo, type SetStateAction } from "react";
import { Link } from "react-router";
import { Folded } from "../../parts/folded.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { Time } from "../../parts/time.tsx";
import { threadPath } from "../threads/threads.ts";
import { CallView } from "./call.tsx";
import { Content } from "./content.tsx";
import classes from "./conversation.module.css";
import { type Answerer, nameOf, type View } from "./feed.ts";
import { Line, type Opening } from "./line.tsx";
import { MailView } from "./mail.tsx";
import type { Note } from "./notes.ts";
import { originPath, stepPath } from "./paths.ts";
import type { NoteRow, Row } from "./rows.ts";

interface RowProps {
  readonly row: Row;
  readonly session: string;
  readonly names: View["names"];
  readonly answerer: Answerer | undefined;
  /** Undefined until the reader has chosen. */
  readonly isOpen: boolean | undefined;
  readonly setToggled: Dispatch<SetStateAction<Readonly<Record<string, boolean>>>>;
}

export const RowView = memo(function RowView({ isOpen, setToggled, ...props }: RowProps) {
  const { row, session } = props;
  const opening: Opening = { isOpen, setOpen: (open) => setToggled((all) => ({ ...all, [row.key]: open })) };
  return (
    <article className={classes.row} data-type={row.type} data-undone={row.isUndone || undefined}>
      <div className={classes.body}>
        <Body {...props} opening={opening} />
      </div>
      {row.isUndone && (
        <Badge size="xs" color="gray" mt={6} flex="none" title="A rewind went back past this">
          Undone
        </Badge>
      )}
      <Link
        className={classes.step}
        to={stepPath(session, row.event)}
        aria-label="Show in the timeline"
        title="Show in the timeline"
      >
        <ChartGantt size={14} />
      </Link>
    </article>
  );
});

function Body({ row, opening, ...props }: Omit<RowProps, "isOpen" | "setToggled"> & { opening: Opening }) {
  switch (row.type) {
    case "user":
      return (
        <div className={classes.message}>
          <div className={classes.byline}>
            <b>{nameOf(props.names, row.actor)}</b> <Time at={row.at} />
          </div>
          <Content blocks={row.content} isProse />
        </div>
      );
    case "mail":
      return <MailView session={props.session} mail={row.mail} at={row.at} />;
    case "text":
      return <Markdown>{row.text}</Markdown>;
    case "reasoning":
      return (
        <Line icon={Lightbulb} label={<span className={classes.thought}>{row.text.slice(0, 200)}</span>} {...opening}>
          <Folded text={row.text} kind="prose" lines={40} />
        </Line>
      );
    case "call":
      return <CallView row={row} opening={opening} {...props} />;
    case "note":
      return <NoteView row={row} opening={opening} {...props} />;
  }
}

const icons: Record<Note["topic"], LucideIcon> = {
  start: Flag,
  pause: CirclePause,
  resume: CirclePlay,
  stop: CircleStop,
  retry: RefreshCw,
  context: Layers,
  fork: GitFork,
  rewind: Undo2,
  rule: Shield,
  change: Pencil,
  thread: Network,
};

function NoteView({
  row,
  session,
  names,
  opening,
}: Pick<RowProps, "session" | "names"> & { row: NoteRow; opening: Opening }) {
  const { topic, text, isSigned, tone, more, origin, thread } = row.note;
  return (
    <Line
      icon={icons[topic]}
      tone={tone}
      label={isSigned ? `${text} by ${nameOf(names, row.actor)}` : text}
      aside={
        <>
          {origin && (
            <Anchor component={Link} to={originPath(origin)} inherit>
              Open the original
            </Anchor>
          )}
          {thread && (
            <Anchor component={Link} to={threadPath(session, thread)} inherit>
              Open
            </Anchor>
          )}
          <Time at={row.at} />
        </>
      }
      {...opening}
    >
      {more && <Folded text={more} kind="prose" lines={40} />}
    </Line>
  );
}
