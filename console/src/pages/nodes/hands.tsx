import type { ItemOf } from "drover/client";
import { Hand as HandIcon } from "lucide-react";
import { useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { Named, Tags } from "../../parts/facts.tsx";
import { Rows } from "../../parts/listing.tsx";
import { Meter } from "../../parts/meter.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

type Hand = ItemOf<"/drover/v1/hands">;

const nameOf = ({ host, id, is_local }: Hand) => (is_local ? "The local hand" : (host?.address ?? id));

function actionsOn({ id, state, host, is_local }: Hand) {
  const request = { params: { hand: id } };
  const isGone = state === "lost" || state === "left";
  if (is_local) return [];
  if (isGone) return [{ label: "Forget", run: () => drover.delete("/drover/v1/hands/:hand", request) }];
  if (host?.drained_at)
    return [{ label: "Use again", run: () => drover.delete("/drover/v1/hands/:hand/drain", request) }];
  const warning = "Its sandboxes move to other hands with their files. Their background processes end.";
  return [{ label: "Drain", warning, run: () => drover.post("/drover/v1/hands/:hand/drain", request) }];
}

export function Hands() {
  const hands = useGet("/drover/v1/hands", {}, { live: true });
  return (
    <Loaded query={hands}>
      {({ data }) =>
        data.length === 0 ? (
          <Empty
            icon={HandIcon}
            title="No hand has joined"
            about="Sandboxes need one. Start it with drover hand --join."
          />
        ) : (
          <Rows
            label="Hands"
            items={data}
            keyOf={({ id }) => id}
            columns={[
              { title: "Hand", cell: (hand) => <Named name={nameOf(hand)} about={hand.id} /> },
              { title: "State", cell: ({ state }) => <Standing is={state} /> },
              {
                title: "Sandboxes",
                cell: ({ host, capacity }) => (
                  <Meter label="Capacity in use" used={host?.placed ?? 0} limit={capacity} />
                ),
              },
              {
                title: "Labels",
                cell: ({ labels }) => <Tags of={Object.entries(labels).map((label) => label.join("="))} />,
                from: "sm",
              },
              {
                title: "Drivers",
                cell: ({ drivers }) => drivers.flatMap(({ name, unavailable }) => (unavailable ? [] : name)).join(", "),
                from: "md",
              },
              { title: "Last seen", cell: ({ last_seen_at }) => <Time at={last_seen_at} />, from: "lg" },
              { cell: (hand) => <Actions inRow on={nameOf(hand)} actions={actionsOn(hand)} /> },
            ]}
          />
        )
      }
    </Loaded>
  );
}
