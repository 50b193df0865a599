import type { Delegation } from "drover/client";
import { Send } from "lucide-react";
import { Clamped } from "../../parts/clamped.tsx";
import { Named } from "../../parts/facts.tsx";
import type { Column } from "../../parts/listing.tsx";
import { CopiedId } from "../../parts/names.tsx";
import { Revealed } from "../../parts/revealed.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

/** A remote agent chooses its own name, so its address always stands beside it. */
export const delegationColumns: Column<Delegation>[] = [
  {
    title: "Remote agent",
    cell: ({ name, tool, url, replaces }) => (
      <Named
        name={<Revealed>{name ?? tool}</Revealed>}
        about={replaces.length > 0 ? `${url}, in place of ${replaces.join(", ")}` : url}
      />
    ),
  },
  { title: "State", cell: ({ state }) => <Standing is={state} /> },
  { title: "Progress", from: "sm", cell: ({ progress }) => <Clamped text={progress} lines={2} /> },
  { title: "Its task", from: "lg", cell: ({ task_id }) => task_id && <CopiedId id={task_id} /> },
  { title: "Changed", from: "md", cell: ({ updated_at }) => <Time at={updated_at} /> },
];

export const noDelegations = (
  <Empty icon={Send} title="No delegations yet" about="Each task that is given to a remote agent shows here." />
);
