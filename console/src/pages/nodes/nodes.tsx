import type { ItemOf } from "drover/client";
import { useGet } from "../../api/queries.ts";
import { Named } from "../../parts/facts.tsx";
import { bytes } from "../../parts/format.ts";
import { Rows } from "../../parts/listing.tsx";
import { Meter } from "../../parts/meter.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Loaded } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { Hands } from "./hands.tsx";
import { Jobs, Turns } from "./queues.tsx";

export default function Nodes() {
  const nodes = useGet("/drover/v1/nodes", {}, { live: true });
  const queues = useGet("/drover/v1/queues", {}, { live: true });
  return (
    <Page
      title="Nodes"
      about="The servers and hands of this installation, and the work of all tenants that waits for them."
    >
      <Section title="Turns">
        <Loaded query={queues}>{({ turns }) => <Turns {...turns} />}</Loaded>
      </Section>
      <Section title="Servers">
        <Loaded query={nodes}>{({ data }) => <Servers nodes={data} />}</Loaded>
      </Section>
      <Section title="Hands">
        <Hands />
      </Section>
      <Section title="Background jobs">
        <Loaded query={queues}>{({ jobs }) => <Jobs jobs={jobs} />}</Loaded>
      </Section>
    </Page>
  );
}

type Node = ItemOf<"/drover/v1/nodes">;

const isUp = ({ state }: Node) => state === "ready" || state === "draining";

function Servers({ nodes }: { nodes: readonly Node[] }) {
  return (
    <Rows
      label="Servers"
      items={nodes.toSorted((a, b) => Number(isUp(b)) - Number(isUp(a)))}
      keyOf={({ id }) => id}
      columns={[
        { title: "Server", cell: ({ host, pid, id }) => <Named name={`${host}, process ${pid}`} about={id} /> },
        { title: "State", cell: ({ state }) => <Standing is={state} /> },
        { title: "Roles", cell: ({ roles }) => roles.join(", "), from: "sm" },
        {
          title: "Turns",
          cell: (node) =>
            isUp(node) && node.turns.slots > 0 ? (
              <Meter label="Slots in use" used={node.turns.running} limit={node.turns.slots} />
            ) : (
              "–"
            ),
        },
        {
          title: "Memory",
          cell: (node) =>
            isUp(node) && node.memory.bytes ? (
              <Meter label="Memory in use" used={node.memory.bytes} limit={node.memory.max_bytes} show={bytes} />
            ) : (
              "–"
            ),
          from: "sm",
        },
        { title: "Version", cell: ({ version }) => version, from: "md" },
        { title: "Started", cell: ({ started_at }) => <Time at={started_at} />, from: "md" },
        { title: "Last seen", cell: ({ last_seen_at }) => <Time at={last_seen_at} />, from: "lg" },
      ]}
    />
  );
}
