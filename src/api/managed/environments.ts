import {
  type Environment,
  type EnvironmentConfig,
  type EnvironmentCreate,
  environmentCreate,
  environmentUpdate,
  packageManagers,
} from "../../protocol/environment.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { objectionTo } from "../../sandboxes/policy.ts";
import { hasPackages } from "../../sandboxes/recipe.ts";
import type { Sandboxes } from "../../sandboxes/sandboxes.ts";
import { volumeObjection } from "../../sandboxes/volumes.ts";
import { deleteResource, listResources, saveResource } from "../../store/catalog.ts";
import { deleteBuilds, listBuilds } from "../../store/sandboxes/builds.ts";
import { anySessionIn } from "../../store/sessions/sessions.ts";
import type { Transaction } from "../../store/store.ts";
import { revoke } from "../identity/revoke.ts";
import { requireEnvironment, requireLive } from "../lookup.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { imageLayerOf, requireHands } from "../sandboxes/attach.ts";
import { asArchived, mergeMetadata, patched, updatedText } from "./normalise.ts";

const usualConfig: EnvironmentConfig = {
  type: "cloud",
  networking: { type: "unrestricted" },
  packages: { type: "packages", apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] },
};

/** What a request leaves out stays as it was. */
function configured(before: Environment["config"], params: EnvironmentCreate["config"]): Environment["config"] {
  if (params && params.type !== before.type) throw invalid(`config.type: cannot change from ${before.type}`);
  if (before.type === "self_hosted" || params?.type === "self_hosted") return before;
  const given = params?.packages;
  const packages = given === null ? usualConfig.packages : { ...before.packages };
  for (const manager of packageManagers) if (given?.[manager] !== undefined) packages[manager] = given[manager] ?? [];
  const networking = params?.networking;
  if (networking?.type !== "limited") return { ...before, packages, networking: networking ?? before.networking };
  const earlier = before.networking.type === "limited" ? before.networking : undefined;
  const allowed_hosts = networking.allowed_hosts ?? earlier?.allowed_hosts ?? [];
  const allow_package_managers = networking.allow_package_managers ?? earlier?.allow_package_managers ?? false;
  const allow_mcp_servers = networking.allow_mcp_servers ?? earlier?.allow_mcp_servers ?? false;
  return {
    ...before,
    packages,
    networking: { type: "limited", allowed_hosts, allow_mcp_servers, allow_package_managers },
  };
}

function requireInstallable(config: EnvironmentConfig, { image }: Environment["drover"]): void {
  if (hasPackages(config) && config.networking.type === "limited" && !config.networking.allow_package_managers)
    throw invalid("config.packages: under limited networking they need allow_package_managers");
  if (config.packages.apt.length > 0 && !image)
    throw invalid(
      "config.packages.apt: needs drover.image, as the host's system folders are read-only. `drover image build` makes one",
    );
}

/** Refuses now what could only fail at a session's first call. */
export async function requireWorkable(
  tx: Transaction,
  { tenant, sandboxes }: { tenant: string; sandboxes: Sandboxes },
  { config, drover }: Environment,
): Promise<void> {
  const [option] = Object.keys(drover);
  if (config.type === "cloud") requireInstallable(config, drover);
  else if (option) throw invalid(`drover.${option}: is for Drover's sandboxes, and a self-hosted environment has none`);
  const refusal = volumeObjection(sandboxes.policy.volumes, tenant, drover);
  if (refusal) throw invalid(`drover.volumes: ${refusal}`);
  await imageLayerOf(tx, tenant, drover.image);
  // Where hands join, one that fits may yet come. So only what none of the present ones could do is refused, and no label.
  const hands = drover.driver ? await requireHands(sandboxes.hands.all()) : [];
  const objections = hands.map((hand) => objectionTo(sandboxes.policy, hand, drover));
  if (objections.length > 0 && objections.every(Boolean)) throw invalid(`drover.driver: ${objections[0]}`);
}

async function saveWorkable(tx: Transaction, call: { tenant: string; sandboxes: Sandboxes }, environment: Environment) {
  await requireWorkable(tx, call, environment);
  await saveResource(tx, "environments", call.tenant, environment);
  return environment;
}

export function newEnvironment(params: EnvironmentCreate, now: number): Environment {
  return {
    type: "environment",
    id: newId("env"),
    name: params.name,
    description: params.description || null,
    config: params.config?.type === "self_hosted" ? params.config : configured(usualConfig, params.config),
    drover: patched({}, params.drover),
    scope: "organization",
    metadata: params.metadata ?? {},
    created_at: timestamp(now),
    updated_at: timestamp(now),
    archived_at: null,
  };
}

export const environmentRoutes = [
  route({
    method: "POST",
    path: "/v1/environments",
    summary: "Create an environment",
    body: environmentCreate,
    change: (call, tx) => saveWorkable(tx, call, newEnvironment(call.body, call.now)),
  }),
  route({
    method: "GET",
    path: "/v1/environments",
    summary: "List environments",
    query: byAgeQuery,
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) => listResources(store, "environments", tenant, listing)),
  }),
  route({
    method: "GET",
    path: "/v1/environments/:environment",
    summary: "Get an environment",
    handle: ({ store, tenant, params }) => requireEnvironment(store, tenant, params.environment),
  }),
  route({
    method: "POST",
    path: "/v1/environments/:environment",
    summary: "Update an environment",
    body: environmentUpdate,
    async change(call, tx) {
      const { tenant, params, body, now } = call;
      const before = requireLive(await requireEnvironment(tx, tenant, params.environment));
      const environment: Environment = {
        ...before,
        name: body.name ?? before.name,
        config: configured(before.config, body.config),
        drover: patched(before.drover, body.drover),
        description: updatedText(before.description, body.description),
        metadata: mergeMetadata(before.metadata, body.metadata),
        updated_at: timestamp(now),
      };
      return saveWorkable(tx, call, environment);
    },
  }),
  route({
    method: "POST",
    path: "/v1/environments/:environment/archive",
    summary: "Archive an environment",
    async change({ tenant, params, now }, tx) {
      const environment = await requireEnvironment(tx, tenant, params.environment);
      const archived = asArchived(environment, now);
      await saveResource(tx, "environments", tenant, archived);
      return archived;
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/environments/:environment",
    summary: "Delete an environment",
    async change(call, tx) {
      const { tenant, params } = call;
      const { id } = await requireEnvironment(tx, tenant, params.environment);
      const user = await anySessionIn(tx, tenant, id);
      if (user)
        throw new ApiError(409, `Session ${user} refers to this environment. Delete its sessions, or archive it.`);
      await deleteBuilds(tx, tenant, await listBuilds(tx, tenant, id));
      await revoke(tx, call, { tenant, environment_id: id });
      await deleteResource(tx, "environments", tenant, id);
      return { type: "environment_deleted", id, environment_id: id };
    },
  }),
];
