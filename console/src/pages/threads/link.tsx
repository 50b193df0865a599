import { Anchor } from "@mantine/core";
import { useEffect } from "react";
import { Link } from "react-router";
import { useList } from "../../api/queries.ts";
import { pathOf } from "./threads.ts";

/** A thread's name, which leads to its conversation. */
export function ThreadLink({ session, thread: id }: { session: string; thread: string }) {
  const { data, refetch } = useList("/v1/sessions/:session/threads", { params: { session } }, { enabled: false });
  const thread = data?.find((each) => each.id === id);
  // Names never change, so the list is read only for a thread that it lacks.
  const isUnknown = !thread;
  useEffect(() => {
    if (isUnknown) void refetch();
  }, [isUnknown, refetch]);
  if (!thread) return "another thread";
  return (
    <Anchor component={Link} to={pathOf(thread)} inherit fw={600}>
      <bdi>{thread.drover.name}</bdi>
    </Anchor>
  );
}
