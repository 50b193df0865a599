import { z } from "zod";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";

/** An agent's `multiagent`, in the API's two forms. A saved agent names its members, and a session holds them whole. */

const disabled = z.strictObject({ type: z.literal("disabled") });
const switched = z.strictObject({ type: z.enum(["enabled", "disabled"]) });

const members = [
  z.strictObject({ type: z.literal("agent"), id: z.string(), version: field.version.optional() }),
  z.strictObject({ type: z.literal("self") }),
] as const;
const member = z.union([z.string(), z.discriminatedUnion("type", members)]);
const advisor = z.strictObject({ type: z.literal("advisor"), model: field.modelName });

const roster = z.discriminatedUnion("type", [
  disabled,
  z.strictObject({
    type: z.literal("enabled"),
    inline_agents: switched.nullish(),
    predefined_agents: z.array(member).max(limits.rosterAgentsMax).nullish(),
  }),
]);

export const multiagentParams = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("coordinator"),
    agents: z
      .array(z.union([z.string(), z.discriminatedUnion("type", [...members, advisor])]))
      .min(1)
      .max(limits.rosterAgentsMax),
  }),
  z.strictObject({
    type: z.literal("multiagent_20261001"),
    subagents: roster.nullish(),
    workflows: roster.nullish(),
    advisor: z
      .discriminatedUnion("type", [disabled, z.strictObject({ type: z.literal("enabled"), model: field.modelName })])
      .nullish(),
  }),
]);

export type MultiagentParams = z.infer<typeof multiagentParams>;
export type MemberParams = z.infer<typeof member>;
export type RosterParams = z.infer<typeof roster>;

export interface AgentReference {
  type: "agent";
  id: string;
  version: number;
}

export type Advisor = z.infer<typeof advisor>;

/** The agents that threads may run. An inline agent is one that the model defines itself. */
export type Roster<Member> =
  | { type: "disabled" }
  | { type: "enabled"; inline_agents: { type: "enabled" } | { type: "disabled" }; predefined_agents: Member[] };

export type Multiagent<Member extends AgentReference> =
  | { type: "coordinator"; agents: (Member | Advisor)[] }
  | {
      type: "multiagent_20261001";
      subagents: Roster<Member>;
      workflows: Roster<Member>;
      advisor: { type: "disabled" } | { type: "enabled"; model: string };
    };

/** What either form comes to, for one use. Nothing comes of a use that is off. */
export function rosterOf<Member extends AgentReference>(
  multiagent: Multiagent<Member> | null,
  use: "subagents" | "workflows",
): { readonly agents: readonly Member[]; readonly allowsInline: boolean } | undefined {
  if (multiagent?.type === "coordinator") {
    const agents = multiagent.agents.filter((each): each is Member => each.type === "agent");
    return use === "subagents" && agents.length > 0 ? { agents, allowsInline: false } : undefined;
  }
  const given = multiagent?.[use];
  if (given?.type !== "enabled") return undefined;
  return { agents: given.predefined_agents, allowsInline: given.inline_agents.type === "enabled" };
}

/** Those of both uses. */
export function membersOf<Member extends AgentReference>(multiagent: Multiagent<Member> | null): Member[] {
  return (["subagents", "workflows"] as const).flatMap((use) => rosterOf(multiagent, use)?.agents ?? []);
}

export function advisorOf(multiagent: Multiagent<AgentReference> | null): string | undefined {
  if (multiagent?.type === "coordinator") return multiagent.agents.find((each) => each.type === "advisor")?.model;
  return multiagent?.advisor.type === "enabled" ? multiagent.advisor.model : undefined;
}

export function mapMembers<From extends AgentReference, To extends AgentReference>(
  multiagent: Multiagent<From> | null,
  map: (member: From) => To,
): Multiagent<To> | null {
  if (!multiagent) return null;
  if (multiagent.type === "coordinator")
    return { ...multiagent, agents: multiagent.agents.map((each) => (each.type === "advisor" ? each : map(each))) };
  const mapped = (given: Roster<From>): Roster<To> =>
    given.type === "enabled" ? { ...given, predefined_agents: given.predefined_agents.map(map) } : given;
  return { ...multiagent, subagents: mapped(multiagent.subagents), workflows: mapped(multiagent.workflows) };
}
