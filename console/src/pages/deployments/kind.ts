import type { BodyOf, Deployment } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { clearing, type Definition, isSame, mapOf, valueAt, withoutEmpty } from "../../parts/editor/definition.ts";
import type { Kind } from "../../parts/editor/kind.ts";

export const deploymentsPage = { to: "/deployments", label: "Deployments" };

export function definitionOf(deployment: Deployment): Definition {
  const { name, description, agent, environment_id, schedule, initial_events } = deployment;
  const { budget, resources, vault_ids, metadata } = deployment;
  const { key_id: _, ...extras } = deployment.drover;
  return withoutEmpty({
    name,
    description,
    agent,
    environment_id,
    schedule: schedule && { type: schedule.type, expression: schedule.expression, timezone: schedule.timezone },
    initial_events,
    budget,
    resources,
    vault_ids,
    metadata,
    drover: withoutEmpty(extras),
  });
}

export const deploymentKind: Kind<Deployment> = {
  home: deploymentsPage.to,
  blank: { name: "" },
  definitionOf,
  read: (deployment) => drover.get("/v1/deployments/:deployment", { params: { deployment } }),
  create: (definition) => drover.post("/v1/deployments", { body: definition as BodyOf<"POST", "/v1/deployments"> }),
  replace(base, definition) {
    const before = definitionOf(base);
    const extras = mapOf(clearing(before.drover, definition.drover));
    const body = {
      ...mapOf(clearing(before, definition)),
      metadata: clearing(base.metadata, definition.metadata),
      drover: {
        ...extras,
        limits: clearing(base.drover.limits, valueAt(definition, "drover.limits")),
        end_user: extras.end_user === base.drover.end_user ? undefined : extras.end_user,
      },
      // Sent again, they would lose their repositories' tokens, which cannot be read back.
      ...(isSame(before.resources, definition.resources) && { resources: undefined }),
    } as BodyOf<"POST", "/v1/deployments/:deployment">;
    return drover.post("/v1/deployments/:deployment", { params: { deployment: base.id }, body });
  },
};
