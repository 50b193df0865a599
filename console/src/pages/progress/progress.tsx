import type { Session } from "drover/client";
import { ListChecks } from "lucide-react";
import type { ComponentType } from "react";
import { Sheet } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Delegations } from "./delegations.tsx";
import { Outcomes } from "./outcomes.tsx";
import { Runs } from "./runs.tsx";
import { Tasks } from "./tasks.tsx";
import { type Tracked, trackedIn } from "./tracked.ts";
import { WorkPlan } from "./work-plan.tsx";

const parts: Record<Tracked, ComponentType<{ session: Session }>> = {
  outcomes: Outcomes,
  plan: WorkPlan,
  tasks: Tasks,
  runs: Runs,
  delegations: Delegations,
};

export default function Progress({ session }: { session: Session }) {
  const tracked = trackedIn(session);
  return (
    <Sheet>
      {tracked.map((kind) => {
        const Part = parts[kind];
        return <Part key={kind} session={session} />;
      })}
      {tracked.length === 0 && (
        <Empty
          icon={ListChecks}
          title="Nothing to track"
          about="This session has no team, planner, workflow, outcome or remote agent."
        />
      )}
    </Sheet>
  );
}
