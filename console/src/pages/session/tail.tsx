import { Box, Loader } from "@mantine/core";
import type { SessionThread } from "drover/client";
import { MessagesSquare } from "lucide-react";
import { Folded } from "../../parts/folded.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { Empty } from "../../parts/states.tsx";
import { useThreads } from "../threads/threads.ts";
import classes from "./conversation.module.css";
import { Elsewhere } from "./elsewhere.tsx";
import { type Feed, isPaused, isWorking, nameOf, type View } from "./feed.ts";
import { useGlimpse } from "./use-feed.ts";

function doingOf(view: View, thread: SessionThread | undefined): string | undefined {
  const { session, latest } = view;
  const { status } = thread ?? session;
  if (status === "rescheduling") return "Waiting to go on";
  if (status === "running") return latest.request?.isSummary ? "Summarising the conversation" : "Working";
  if (status === "terminated") return undefined;
  if (isWorking(view) && (latest.stop === "waiting" || !thread?.parent_thread_id)) return "Other threads are working";
  if (session.drover.activity === "budget_reached") return "Stopped at a limit. Raise it under Details to go on.";
  return isPaused(view) && !session.archived_at ? "Paused before the next step" : undefined;
}

/** What is not in the log yet: the reply being written, and the messages that wait for their turn. */
export function Tail({ feed, view }: { feed: Feed; view: View }) {
  const { session, queued, names } = view;
  const glimpse = useGlimpse(feed, view);
  const doing = doingOf(
    view,
    useThreads(session).data?.find(({ id }) => id === view.thread_id),
  );
  return (
    <div className={classes.tail}>
      {session.drover.phase === "init" && queued.length === 0 && (
        <Box className={classes.column} pt="xl">
          <Empty icon={MessagesSquare} title="No messages yet" about={`${session.agent.name} waits for its first.`} />
        </Box>
      )}
      {glimpse.map((text, index) => (
        <div key={index} className={classes.row} data-type="text" aria-busy>
          <div className={classes.body}>
            <Markdown>{text}</Markdown>
          </div>
        </div>
      ))}
      <Elsewhere view={view} />
      {doing && (
        <div className={classes.row}>
          <div className={classes.doing}>
            {isWorking(view) && <Loader size={14} type="dots" />}
            {doing}
          </div>
        </div>
      )}
      {queued.map(({ id, actor, text }) => (
        <div key={id} className={classes.row} data-type="user">
          <div className={`${classes.body} ${classes.message}`} data-queued>
            <div className={classes.byline}>
              <b>{nameOf(names, actor)}</b> Queued for the next step
            </div>
            <Folded text={text} kind="prose" lines={6} />
          </div>
        </div>
      ))}
    </div>
  );
}
