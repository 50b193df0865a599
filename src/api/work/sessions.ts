import type { SessionAgent } from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import type { SessionCreate } from "../../protocol/session.ts";
import type { MountedSkill } from "../../protocol/skills.ts";
import { type Mark, marksFrom, withMarks } from "../../protocol/trust.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { findCalls } from "../managed/calls.ts";
import { fieldOf } from "../managed/soundness.ts";

/** What is different about a session whose tools a worker runs. */

/** Refuses what needs a sandbox of ours. */
export function requireFitForWorker(
  agent: SessionAgent,
  { resources = [], drover }: Pick<SessionCreate, "resources" | "drover">,
): void {
  const index = resources.findIndex(({ type }) => type !== "memory_store");
  if (index >= 0)
    throw invalid(
      `resources[${index}]: a session of a self-hosted environment takes only memory stores`,
      "self_hosted_resources_unsupported",
    );
  const needs = new Map<string, readonly unknown[] | null | undefined>([["drover.sandboxes", drover?.sandboxes]]);
  for (const each of agentsOf(agent)) {
    const extras = `${fieldOf(agent, each)}.drover`;
    needs.set(`${extras}.hand_tools`, each.drover.hand_tools);
    needs.set(`${extras}.stdio_servers`, each.drover.stdio_servers);
    needs.set(`${extras}.request_access.hosts`, each.drover.request_access?.hosts);
  }
  const [field] = [...needs].find(([, given]) => given?.length) ?? [];
  if (field) throw invalid(`${field}: needs a sandbox of Drover's, and the environment is self-hosted`);
}

export function requireSkillsFitForWorker(skills: readonly MountedSkill[]): void {
  const twin = skills.find(({ folder }) => folder);
  if (twin)
    throw invalid(`agent.multiagent: its agents have different skills named ${twin.name}, and a worker keeps only one`);
}

/** A worker saves what a call wrote before it sends the call's result, so the marks which that will bring count already. */
export async function marksAtWork(reader: Reader, session: SessionRecord): Promise<readonly Mark[]> {
  const { marks, awaited } = session.progress;
  const running = awaited.flatMap(({ id, needs }) => (needs === "user.tool_confirmation" ? [] : id));
  const calls = await findCalls(reader, session, running);
  const names = running.flatMap((id) => calls.get(id)?.name ?? []);
  const { trusted } = stanceOf(session.settings);
  return withMarks(
    marks,
    names.flatMap((name) => marksFrom("tool", name, trusted)),
  );
}
