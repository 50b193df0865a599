import { Stack, Text } from "@mantine/core";
import type { ItemOf } from "drover/client";
import { Boxes } from "lucide-react";
import { useMayTenantWide } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { Facts, State } from "../../parts/facts.tsx";
import { bytes, duration } from "../../parts/format.ts";
import { Listing, Rows } from "../../parts/listing.tsx";
import { CopiedId, EnvironmentLink, SessionLink } from "../../parts/names.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";

type Sandbox = ItemOf<"/drover/v1/sandboxes">;
type Hand = ItemOf<"/drover/v1/hands">;

const colours: Readonly<Record<string, string>> = { running: "green", paused: "blue", unreachable: "orange" };

export default function Sandboxes() {
  const sandboxes = useList("/drover/v1/sandboxes", {}, { live: true });
  return (
    <Page
      title="Sandboxes"
      about="Where sessions' tools run. An idle sandbox is paused, and later released with its files kept."
    >
      <Listing
        label="Sandboxes"
        query={sandboxes}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={Boxes}
            title="No sandboxes"
            about="Each session has one, which starts with its first tool call."
          />
        }
        columns={[
          { title: "Sandbox", cell: ({ id }) => <CopiedId id={id} />, from: "sm" },
          {
            title: "State",
            cell: ({ state }) => <State color={colours[state]}>{state === "unplaced" ? "not started" : state}</State>,
          },
          { title: "Session", cell: sessionsOf },
          { title: "Environment", cell: ({ environment_id }) => <EnvironmentLink id={environment_id} />, from: "md" },
          { title: "Driver", cell: ({ driver }) => driver, from: "sm" },
          { title: "Quotas", cell: quotasOf, from: "lg" },
          { title: "Awake", cell: ({ usage }) => used(usage.awake_seconds), numeric: true, from: "sm" },
          { title: "CPU", cell: ({ usage }) => used(usage.cpu_seconds), numeric: true },
          { title: "Created", cell: ({ created_at }) => <Time at={created_at} />, from: "md" },
        ]}
      />
      {useMayTenantWide("environments:read") && <Hands />}
    </Page>
  );
}

const used = (seconds: number) => (seconds > 0 ? duration(seconds * 1000) : "–");

/** Its owner, and then those that share it. */
function sessionsOf({ owner, session_ids }: Sandbox) {
  return (
    <Stack gap={0}>
      {[...new Set([owner, ...session_ids])].map((id) => (
        <span key={id}>
          <SessionLink id={id} /> {id !== owner && <State>shares it</State>}
        </span>
      ))}
    </Stack>
  );
}

function quotasOf({ quotas: { cpus, memory_mb, disk_mb } }: Sandbox): string {
  const set = [
    cpus && `${cpus} CPU`,
    memory_mb && `${bytes(memory_mb * 2 ** 20)} memory`,
    disk_mb && `${bytes(disk_mb * 2 ** 20)} disk`,
  ];
  return set.filter(Boolean).join(", ") || "None";
}

function Hands() {
  const hands = useGet("/drover/v1/hands", {}, { live: true });
  return (
    <Section title="Hands">
      <Loaded query={hands}>{({ data }) => data.map((hand) => <HandView key={hand.id} {...hand} />)}</Loaded>
    </Section>
  );
}

function HandView({ id, state, labels, sandboxes, pools, tools, drivers }: Hand) {
  const heldBy = (quotas: object, how: string) =>
    Object.entries(quotas)
      .flatMap(([name, each]) => (each === how ? name : []))
      .join(", ") || "–";
  return (
    <>
      <Facts
        of={{
          Hand: <Id id={id} />,
          State: <Standing is={state} />,
          Labels: Object.entries(labels)
            .map((label) => label.join("="))
            .join(", "),
          Sandboxes: `${sandboxes.running} running, ${sandboxes.paused} paused, ${sandboxes.stopped} stopped`,
          "Warm and waiting": pools.reduce((sum, { warm }) => sum + warm, 0),
          "Its own tools": tools.map(({ name }) => name).join(", "),
        }}
      />
      <Rows
        label={`Drivers of ${id}`}
        items={drivers}
        keyOf={({ name }) => name}
        columns={[
          { title: "Driver", cell: ({ name }) => name },
          {
            title: "On this host",
            cell: ({ unavailable }) =>
              unavailable ? (
                <Text size="xs" c="dimmed" style={{ overflowWrap: "anywhere" }}>
                  {unavailable}
                </Text>
              ) : (
                <State color="green">available</State>
              ),
          },
          { title: "Quotas held by the kernel", cell: ({ quotas }) => heldBy(quotas, "kernel"), from: "md" },
          { title: "Quotas that are watched", cell: ({ quotas }) => heldBy(quotas, "watched"), from: "md" },
        ]}
      />
    </>
  );
}
