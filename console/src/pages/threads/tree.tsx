import { Group } from "@mantine/core";
import type { Session, SessionThread } from "drover/client";
import { CornerDownRight, Network } from "lucide-react";
import { Named } from "../../parts/facts.tsx";
import { count, dollars, duration } from "../../parts/format.ts";
import { type Column, Rows } from "../../parts/listing.tsx";
import { Marks } from "../../parts/marks.tsx";
import { Sheet } from "../../parts/page.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { dollarsIn, tokensOf } from "../session/usage.ts";
import { ThreadActions, ThreadStatus } from "./state.tsx";
import { type Branch, branchesOf, hasThreads, pathOf, useThreads } from "./threads.ts";

const indentPx = 22;

function aboutOf({ agent, drover: { name, role } }: SessionThread): string {
  if (agent.type === "advisor") return `advisor · ${agent.model}`;
  const saved = agent.type === "agent" && agent.name !== name && agent.name;
  return [role, saved, agent.model.id].filter(Boolean).join(" · ");
}

const columns: Column<Branch>[] = [
  {
    title: "Thread",
    cell: ({ thread, depth }) => (
      <Group gap={8} wrap="nowrap" align="flex-start" pl={Math.max(depth - 1, 0) * indentPx}>
        {depth > 0 && (
          <CornerDownRight
            size={14}
            role="img"
            aria-label={`Level ${depth + 1}`}
            style={{ flex: "none", marginTop: 3 }}
          />
        )}
        <Named name={thread.drover.name} to={pathOf(thread)} about={aboutOf(thread)} />
      </Group>
    ),
  },
  {
    title: "Status",
    cell: ({ thread }) => (
      <Group gap={6}>
        <ThreadStatus thread={thread} />
        {thread.drover.marks.length > 0 && <Marks marks={thread.drover.marks} />}
      </Group>
    ),
  },
  {
    title: "Tokens in",
    numeric: true,
    from: "md",
    cell: ({ thread: { usage } }) => usage && count(tokensOf({ usage }).input),
  },
  {
    title: "Tokens out",
    numeric: true,
    from: "md",
    cell: ({ thread: { usage } }) => usage && count(usage.output_tokens),
  },
  {
    title: "Cost",
    numeric: true,
    from: "sm",
    cell: ({ thread: { usage } }) => usage && dollars(dollarsIn(usage.list_cost)),
  },
  {
    title: "Active",
    numeric: true,
    from: "sm",
    cell: ({ thread: { stats } }) => stats && duration(stats.active_seconds * 1000),
  },
  { cell: ({ thread }) => <ThreadActions thread={thread} /> },
];

export default function Tree({ session }: { session: Session }) {
  const threads = useThreads(session);
  return (
    <Sheet>
      {hasThreads(session) ? (
        <Loaded query={threads}>
          {(all) => (
            <Rows label="Threads" items={branchesOf(all)} columns={columns} keyOf={({ thread }) => thread.id} />
          )}
        </Loaded>
      ) : (
        <Empty icon={Network} title="Only one thread" about="The agents that this one starts will show here." />
      )}
    </Sheet>
  );
}
