import { CalendarClock } from "lucide-react";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { Add, useSwitch } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { AgentLink } from "../../parts/names.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { NextFiring, Schedule } from "./schedule.tsx";

export default function Deployments() {
  const navigate = useNavigate();
  const mayCreate = useMay("sessions:write");
  const [include_archived, archived] = useSwitch("Show archived");
  const deployments = useList("/v1/deployments", { query: { include_archived } }, { live: true, steady: true });
  return (
    <Page
      title="Deployments"
      about="Agents that start by themselves, on a schedule."
      actions={
        <>
          {archived}
          {mayCreate && <Add onClick={() => navigate("new")}>New deployment</Add>}
        </>
      }
    >
      <Listing
        label="Deployments"
        query={deployments}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={CalendarClock}
            title="No deployments"
            about="A deployment starts a session with the same message each time, such as a report every morning."
          />
        }
        columns={[
          {
            title: "Name",
            cell: ({ id, name, description, archived_at }) => (
              <Named to={id} name={name} about={description} archivedAt={archived_at} />
            ),
          },
          { title: "Agent", cell: ({ agent }) => <AgentLink id={agent.id} />, from: "md" },
          { title: "Schedule", cell: (each) => <Schedule {...each} />, from: "sm" },
          { title: "Next firing", cell: (each) => <NextFiring {...each} /> },
          {
            title: "Last scheduled run",
            cell: ({ schedule }) => schedule?.last_run_at && <Time at={schedule.last_run_at} />,
            from: "md",
          },
        ]}
      />
    </Page>
  );
}
