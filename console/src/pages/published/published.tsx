import { Group, Paper, SimpleGrid, Stack, Text, Title } from "@mantine/core";
import type { Invocation, PublishedCard } from "drover/client";
import { Globe, PhoneIncoming } from "lucide-react";
import { useMay } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { Clamped } from "../../parts/clamped.tsx";
import { Named, State, Tags } from "../../parts/facts.tsx";
import { type Column, Listing, RowLink } from "../../parts/listing.tsx";
import { AgentLink, KeyName, SessionLink } from "../../parts/names.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Copy } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";

export default function Published() {
  const cards = useGet("/drover/v1/cards", {}, { live: true });
  return (
    <Page title="Published" about="Agents that others can call over A2A and MCP, as their cards describe them.">
      <Loaded query={cards}>
        {({ data }) =>
          data.length === 0 ? (
            <Empty icon={Globe} title="No agent is published" about="Publish one from its page, under Agents." />
          ) : (
            <SimpleGrid cols={{ base: 1, md: 2 }}>
              {data.map((each) => (
                <Card key={each.agent_id} {...each} />
              ))}
            </SimpleGrid>
          )
        }
      </Loaded>
      {useMay("sessions:read") && <Invocations />}
    </Page>
  );
}

function Card({ agent_id, url, is_public, card }: PublishedCard) {
  return (
    <Paper component="section" aria-label={card.name} p="md" miw={0}>
      <Stack gap="xs">
        <Group justify="space-between" wrap="nowrap">
          <Title order={2}>
            <RowLink to={`/agents/${agent_id}`}>{card.name}</RowLink>
          </Title>
          <State color={is_public ? "blue" : "gray"}>{is_public ? "Public card" : "Needs a key"}</State>
        </Group>
        <Text size="sm" lineClamp={3}>
          {card.description}
        </Text>
        <Tags of={card.skills.map(({ name }) => name)} />
        <Group gap={2} wrap="nowrap">
          <Text ff="monospace" size="xs" c="dimmed" truncate>
            {url}
          </Text>
          <Copy text={url} label="Copy the card's address" />
        </Group>
        <Text size="xs" c="dimmed">
          Version {card.version}
        </Text>
      </Stack>
    </Paper>
  );
}

const waits: Record<Invocation["waits"][number]["type"], string> = {
  question: "for the caller's answer",
  approval: "for your approval",
  paused: "while paused",
  budget_reached: "at its budget",
};

const columns: Column<Invocation>[] = [
  {
    title: "Agent",
    cell: ({ agent_id, session_id }) => (
      <Named name={<AgentLink id={agent_id} />} about={<SessionLink id={session_id} />} />
    ),
  },
  {
    title: "State",
    cell: ({ state, waits: [wait] }) => (
      <Group gap={6} fz="xs">
        <Standing is={state} />
        {wait && waits[wait.type]}
      </Group>
    ),
  },
  { title: "Caller", from: "sm", cell: ({ key_id }) => <KeyName id={key_id} /> },
  {
    title: "Latest",
    from: "md",
    cell: ({ error, reply }) => <Clamped text={error ?? reply?.text ?? null} lines={2} />,
  },
  { title: "Began", from: "sm", cell: ({ created_at }) => <Time at={created_at} /> },
];

function Invocations() {
  return (
    <Section title="Invocations">
      <Listing
        label="Invocations"
        query={useList("/drover/v1/invocations", {}, { live: true })}
        columns={columns}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={PhoneIncoming}
            title="No invocations yet"
            about="Work that callers give to a published agent or an instance shows here."
          />
        }
      />
    </Section>
  );
}
