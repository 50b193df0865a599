import { Anchor, Breadcrumbs, Group, Text } from "@mantine/core";
import type { Session, SessionThread } from "drover/client";
import { Link } from "react-router";
import classes from "../session/conversation.module.css";
import { ThreadActions, ThreadStatus } from "./state.tsx";
import { pathOf, useThreads } from "./threads.ts";

function ancestorsOf(threads: readonly SessionThread[], { parent_thread_id }: SessionThread): SessionThread[] {
  const parent = threads.find(({ id }) => id === parent_thread_id);
  return parent ? [...ancestorsOf(threads, parent), parent] : [];
}

/** Says whose conversation this is, and leads back up the tree. */
export function ThreadBar({ session, thread: id }: { session: Session; thread: string }) {
  const threads = useThreads(session).data ?? [];
  const thread = threads.find((each) => each.id === id);
  return (
    <Group component="nav" aria-label="Thread" className={classes.column} gap="sm" mih={42} pt="xs">
      {thread && (
        <>
          <Breadcrumbs fz="sm" separatorMargin={6}>
            {ancestorsOf(threads, thread).map((above) => (
              <Anchor key={above.id} component={Link} to={pathOf(above)} inherit>
                {above.drover.name}
              </Anchor>
            ))}
            <Text span inherit fw={600} aria-current="page">
              {thread.drover.name}
            </Text>
          </Breadcrumbs>
          <ThreadStatus thread={thread} />
          <Group ml="auto">
            <ThreadActions thread={thread} />
          </Group>
        </>
      )}
    </Group>
  );
}
