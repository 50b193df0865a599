import { Text } from "@mantine/core";
import type { Deployment } from "drover/client";
import { State } from "../../parts/facts.tsx";
import { Time } from "../../parts/time.tsx";

export function Schedule({ schedule }: Pick<Deployment, "schedule">) {
  if (!schedule) return "Only when asked";
  return (
    <>
      <Text ff="monospace" size="sm" miw={90} style={{ overflowWrap: "anywhere" }}>
        {schedule.expression}
      </Text>
      <Text size="xs" c="dimmed">
        {schedule.timezone}
      </Text>
    </>
  );
}

/** When it fires next, or why it will not. */
export function NextFiring({ schedule, paused_reason }: Pick<Deployment, "schedule" | "paused_reason">) {
  if (paused_reason?.type === "error") return <State color="red">Paused by an error</State>;
  if (paused_reason) return <State color="yellow">Paused</State>;
  const at = schedule?.upcoming_runs_at[0];
  return at ? <Time at={at} /> : "None";
}
