import type { Agent, BodyOf } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { clearing, type Definition, mapOf, withoutEmpty } from "../../parts/editor/definition.ts";
import type { Kind } from "../../parts/editor/kind.ts";
import { toolsetType } from "./toolset.ts";

export const agentsPage = { to: "/agents", label: "Agents" };

export function definitionOf(agent: Agent): Definition {
  const { type: _type, id: _id, version: _version, execution_identity: _identity, ...rest } = agent;
  const { created_at: _created, updated_at: _updated, archived_at: _archived, ...written } = rest;
  return withoutEmpty(written);
}

export const agentKind: Kind<Agent> = {
  home: agentsPage.to,
  blank: {
    name: "",
    model: "default",
    tools: [
      {
        type: toolsetType,
        default_config: { permission_policy: { type: "auto" } },
        configs: ["web_fetch", "web_search"].map((name) => ({ name, enabled: false })),
      },
    ],
  },
  definitionOf,
  read: (agent) => drover.get("/v1/agents/:agent", { params: { agent } }),
  create: (definition) => drover.post("/v1/agents", { body: definition as BodyOf<"POST", "/v1/agents"> }),
  replace(base, definition) {
    const { model } = definition;
    const body = {
      ...mapOf(clearing(definitionOf(base), definition)),
      model: clearing(base.model, typeof model === "string" ? { id: model } : model),
      drover: clearing(base.drover, definition.drover),
      metadata: clearing(base.metadata, definition.metadata),
      version: base.version,
    } as BodyOf<"POST", "/v1/agents/:agent">;
    return drover.post("/v1/agents/:agent", { params: { agent: base.id }, body });
  },
};
