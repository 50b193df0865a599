import { Button, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import type { SessionSummary } from "drover/client";
import { MessagesSquare, SearchX } from "lucide-react";
import { useList } from "../../api/queries.ts";
import { count, dollars } from "../../parts/format.ts";
import { type Column, Listing, RowLink } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Status } from "../../parts/status.tsx";
import { Time } from "../../parts/time.tsx";
import { wishOf } from "../approvals/wish.ts";
import { tokensOf } from "../session/usage.ts";
import { FilterBar, type Filters, useFilters } from "./filters.tsx";
import { NewSession } from "./new.tsx";

const typingMs = 150;

export default function Sessions() {
  const filters = useFilters();
  const [settled] = useDebouncedValue(JSON.stringify(filters.query), typingMs);
  const query = { ...(JSON.parse(settled) as Filters["query"]), limit: 50 };
  const sessions = useList("/drover/v1/sessions", { query }, { live: true, steady: true });
  const empty = filters.isNarrowed ? (
    <Empty
      icon={SearchX}
      title="No session matches"
      about={!query.include_archived && !query.activities && "Archived sessions are left out."}
    >
      <Button variant="default" onClick={filters.clear}>
        Clear the filters
      </Button>
    </Empty>
  ) : (
    <Empty
      icon={MessagesSquare}
      title="No sessions"
      about="A session is an agent at work on a task. Those that you or your programs start appear here at once."
    />
  );
  return (
    <Page title="Sessions" actions={<NewSession agentId={query.agent_id} />}>
      <FilterBar filters={filters} />
      <Listing label="Sessions" query={sessions} columns={columns} keyOf={({ id }) => id} empty={empty} />
    </Page>
  );
}

const phases: Partial<Record<SessionSummary["drover"]["phase"], string>> = {
  planning: "Asking the model",
  executing: "Running tools",
  checkpointing: "Summarising its context",
};

function doingOf({ approvals: [first, ...more], drover }: SessionSummary): string | undefined {
  if (!first) return phases[drover.phase];
  return wishOf(first) + (more.length > 0 ? `, and ${more.length} more` : "");
}

function labelsOf({ metadata, drover }: SessionSummary): string[] {
  return [
    ...(drover.forked_from ? ["fork"] : []),
    ...(drover.end_user ? [`for ${drover.end_user}`] : []),
    ...Object.entries(metadata).map(([key, value]) => `${key}: ${value}`),
  ];
}

function allTokens(session: SessionSummary): number {
  const { input, output } = tokensOf(session);
  return input + output;
}

function Aside({ children }: { children: string | undefined }) {
  return (
    children && (
      <Text size="xs" c="dimmed" lineClamp={1} style={{ overflowWrap: "anywhere" }}>
        {children}
      </Text>
    )
  );
}

const columns: Column<SessionSummary>[] = [
  {
    title: "Session",
    cell: (session) => (
      <Stack gap={0} maw={440} mih={38} justify="center">
        <RowLink to={`/sessions/${session.id}`}>{session.title ?? session.id}</RowLink>
        <Aside>{labelsOf(session).join(" · ")}</Aside>
      </Stack>
    ),
  },
  {
    title: "Status",
    cell: (session) => (
      <Stack gap={2} w={{ base: 150, md: 190 }}>
        <Status session={session} />
        <Aside>{doingOf(session)}</Aside>
      </Stack>
    ),
  },
  {
    title: "Agent",
    from: "md",
    cell: ({ agent }) => (
      <Text inherit lineClamp={2} maw={200} style={{ overflowWrap: "anywhere" }}>
        {agent.name}
      </Text>
    ),
  },
  { title: "Tokens", numeric: true, from: "lg", cell: (session) => count(allTokens(session)) },
  { title: "Cost", numeric: true, from: "md", cell: ({ cost }) => dollars(cost) },
  { title: "Started", numeric: true, from: "sm", cell: ({ created_at }) => <Time at={created_at} /> },
];
