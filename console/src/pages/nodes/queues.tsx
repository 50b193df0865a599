import type { ReplyOf } from "drover/client";
import { Facts } from "../../parts/facts.tsx";
import { count, duration } from "../../parts/format.ts";
import { Rows } from "../../parts/listing.tsx";
import { Meter } from "../../parts/meter.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Time } from "../../parts/time.tsx";

type Queues = ReplyOf<"GET", "/drover/v1/queues">;

const waited = ({ waiting, oldest_wait_ms }: { waiting: number; oldest_wait_ms: number }) =>
  waiting > 0 ? duration(oldest_wait_ms) : "–";

export function Turns(turns: Queues["turns"]) {
  const { high, normal, low } = turns.by_priority;
  return (
    <>
      <Facts
        of={{
          Running: <Meter label="Slots in use" used={turns.running} limit={turns.slots} />,
          Waiting: <Meter label="Room in the queue in use" used={turns.waiting} limit={turns.waiting_max} />,
          "Longest wait": waited(turns),
          "Waiting, by priority": `${count(high.waiting)} high, ${count(normal.waiting)} normal, ${count(low.waiting)} low`,
        }}
      />
      {turns.by_tenant.length > 0 && (
        <Rows
          label="Turns by tenant"
          items={turns.by_tenant}
          keyOf={({ tenant }) => tenant}
          columns={[
            { title: "Tenant", cell: ({ tenant }) => tenant },
            { title: "Running", cell: ({ running }) => count(running), numeric: true },
            { title: "Waiting", cell: ({ waiting }) => count(waiting), numeric: true },
            { title: "Longest wait", cell: waited, numeric: true },
          ]}
        />
      )}
    </>
  );
}

export function Jobs({ jobs }: Pick<Queues, "jobs">) {
  return (
    <Rows
      label="Background jobs"
      items={jobs}
      keyOf={({ name }) => name}
      columns={[
        { title: "Job", cell: ({ name }) => name },
        { title: "State", cell: ({ state }) => <Standing is={state} /> },
        { title: "Since", cell: ({ since }) => (since ? <Time at={since} /> : "–") },
      ]}
    />
  );
}
