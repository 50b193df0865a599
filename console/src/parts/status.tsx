import type { MantineColor } from "@mantine/core";
import type { Activity, Session } from "drover/client";
import { State } from "./facts.tsx";

export const activityLooks: Readonly<Record<Activity, { label: string; color: MantineColor }>> = {
  waiting: { label: "Waits for a person", color: "orange" },
  running: { label: "Running", color: "blue" },
  rescheduling: { label: "Waits to go on", color: "yellow" },
  needs_result: { label: "Waits for a tool result", color: "yellow" },
  paused: { label: "Paused", color: "yellow" },
  budget_reached: { label: "At its budget", color: "orange" },
  failed: { label: "Failed", color: "red" },
  idle: { label: "Idle", color: "gray" },
  terminated: { label: "Archived", color: "gray" },
};

/** What a session is doing. It takes a whole session, or a summary from a list. */
export function Status({ session }: { session: { drover: Pick<Session["drover"], "activity"> } }) {
  const { label, color } = activityLooks[session.drover.activity];
  return <State color={color}>{label}</State>;
}
