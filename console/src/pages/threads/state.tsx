import type { SessionThread } from "drover/client";
import { useMay } from "../../api/caller.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { State } from "../../parts/facts.tsx";
import { activityLooks } from "../../parts/status.tsx";

const stopLooks = new Map([
  ["waiting", { label: "Waits for threads", color: "yellow" }],
  ["requires_action", { label: "Waits for an answer", color: "orange" }],
  ["interrupted", { label: "Interrupted", color: "gray" }],
  ["paused", activityLooks.paused],
  ["budget_reached", activityLooks.budget_reached],
  ["failed", activityLooks.failed],
]);

export function ThreadStatus({ thread }: { thread: SessionThread }) {
  const { label, color } = stopLooks.get(thread.drover.stop_reason ?? "") ?? activityLooks[thread.status];
  return <State color={color}>{label}</State>;
}

/** The primary has none: the session's controls act on it. */
export function ThreadActions({ thread }: { thread: SessionThread }) {
  const { id, session_id: session, status, parent_thread_id } = thread;
  if (!useMay("sessions:write") || !parent_thread_id || status === "terminated") return null;
  const hasTurn = status !== "idle" || ["waiting", "requires_action"].includes(thread.drover.stop_reason ?? "");
  const interrupt = () =>
    drover.post("/v1/sessions/:session/events", {
      params: { session },
      body: { events: [{ type: "user.interrupt", session_thread_id: id }] },
    });
  const archive = () =>
    drover.post("/v1/sessions/:session/threads/:thread/archive", { params: { session, thread: id } });
  const warning = "It and the threads below it take no more messages. What they have done can still be read.";
  const action = hasTurn ? { label: "Interrupt", run: interrupt } : { label: "Archive", warning, run: archive };
  return <Actions on={thread.drover.name} actions={[action]} inRow />;
}
