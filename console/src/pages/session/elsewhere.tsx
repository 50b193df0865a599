import { Stack, Text } from "@mantine/core";
import { useList } from "../../api/queries.ts";
import { ApprovalCard } from "../approvals/card.tsx";
import { ThreadLink } from "../threads/link.tsx";
import classes from "./conversation.module.css";
import type { View } from "./feed.ts";

/** What the session's other threads wait for, so that nobody has to search the tree for it. */
export function Elsewhere({ view: { session, thread_id, awaited } }: { view: View }) {
  const calls = awaited.filter((call) => call.thread_id !== thread_id);
  const query = { session_id: session.id, limit: 100 };
  const approvals = useList("/drover/v1/approvals", { query }, { live: true, enabled: calls.length > 0 });
  return calls.map((call) => {
    const approval = approvals.data?.find(({ id }) => id === call.id);
    return (
      <Stack key={call.id} className={classes.column} gap={4} py="xs">
        <Text size="xs" c="dimmed">
          <ThreadLink session={session.id} thread={call.thread_id} /> waits for an answer
        </Text>
        {approval && <ApprovalCard approval={approval} />}
      </Stack>
    );
  });
}
