import { Group } from "@mantine/core";
import type { ListedTask, Session } from "drover/client";
import { ListChecks } from "lucide-react";
import { useGet } from "../../api/queries.ts";
import { Clamped } from "../../parts/clamped.tsx";
import { Named, Tags } from "../../parts/facts.tsx";
import { type Column, Listing } from "../../parts/listing.tsx";
import { Marks } from "../../parts/marks.tsx";
import { Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty } from "../../parts/states.tsx";
import { ThreadLink } from "../threads/link.tsx";
import { Done } from "./done.tsx";

function TaskStatus({ task: { status, blocked_by, marks } }: { task: ListedTask }) {
  return (
    <Group gap={6}>
      <Standing is={status === "open" && blocked_by.length > 0 ? "blocked" : status} />
      {marks.length > 0 && <Marks marks={marks} />}
    </Group>
  );
}

export function Tasks({ session }: { session: Session }) {
  const request = { params: { session: session.id } };
  const query = useGet("/drover/v1/sessions/:session/tasks", request, { live: !session.archived_at });
  const tasks = query.data?.data;
  const columns: Column<ListedTask>[] = [
    { title: "Task", cell: ({ id, description }) => <Named name={id} about={description} /> },
    { title: "Status", cell: (task) => <TaskStatus task={task} /> },
    { title: "Owner", cell: ({ owner }) => owner && <ThreadLink session={session.id} thread={owner.thread_id} /> },
    { title: "Depends on", from: "md", cell: ({ depends_on }) => <Tags of={depends_on} /> },
    { title: "Result", from: "sm", cell: ({ result }) => <Clamped text={result} /> },
  ];
  const done = tasks?.filter(({ status }) => status === "completed").length ?? 0;
  return (
    <Section title="Tasks" actions={<Done done={done} of={tasks?.length ?? 0} />}>
      <Listing
        label="Tasks"
        query={{ ...query, data: tasks }}
        columns={columns}
        keyOf={({ id }) => id}
        empty={<Empty icon={ListChecks} title="No tasks yet" about="The team's list fills as its lead plans." />}
      />
    </Section>
  );
}
