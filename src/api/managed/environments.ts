import {
  type Environment,
  type EnvironmentConfig,
  type EnvironmentCreate,
  environmentCreate,
  environmentUpdate,
} from "../../protocol/environment.ts";
import { ApiError } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { deleteResource, listResources, saveResource } from "../../store/catalog.ts";
import { listSessions } from "../../store/sessions.ts";
import { requireEnvironment } from "../lookup.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { asArchived, mergeMetadata, timestamp, updatedText } from "./normalise.ts";

const usualConfig: EnvironmentConfig = {
  type: "cloud",
  networking: { type: "unrestricted" },
  packages: { type: "packages", apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] },
};

/** What a request leaves out stays as it was. */
function configured(before: EnvironmentConfig, params: EnvironmentCreate["config"]): EnvironmentConfig {
  const networking = params?.networking;
  if (networking?.type !== "limited") return { ...before, networking: networking ?? before.networking };
  const allowed_hosts =
    networking.allowed_hosts ?? (before.networking.type === "limited" ? before.networking.allowed_hosts : []);
  return {
    ...before,
    networking: { type: "limited", allowed_hosts, allow_mcp_servers: false, allow_package_managers: false },
  };
}

export function newEnvironment(params: EnvironmentCreate, now: number): Environment {
  return {
    type: "environment",
    id: newId("env"),
    name: params.name,
    description: params.description || null,
    config: configured(usualConfig, params.config),
    scope: "organization",
    metadata: params.metadata ?? {},
    created_at: timestamp(now),
    updated_at: timestamp(now),
    archived_at: null,
  };
}

export function requireLive(environment: Environment): Environment {
  if (!environment.archived_at) return environment;
  throw new ApiError(400, `Environment ${environment.id} is archived.`, { code: "environment_archived" });
}

export const environmentRoutes = [
  route({
    method: "POST",
    path: "/v1/environments",
    body: environmentCreate,
    async change({ tenant, body, now }, tx) {
      const environment = newEnvironment(body, now);
      await saveResource(tx, "environments", tenant, environment);
      return environment;
    },
  }),
  route({
    method: "GET",
    path: "/v1/environments",
    query: byAgeQuery,
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) => listResources(store, "environments", tenant, listing)),
  }),
  route({
    method: "GET",
    path: "/v1/environments/:environment",
    handle: ({ store, tenant, params }) => requireEnvironment(store, tenant, params.environment),
  }),
  route({
    method: "POST",
    path: "/v1/environments/:environment",
    body: environmentUpdate,
    async change({ tenant, params, body, now }, tx) {
      const before = requireLive(await requireEnvironment(tx, tenant, params.environment));
      const environment: Environment = {
        ...before,
        name: body.name ?? before.name,
        config: configured(before.config, body.config),
        description: updatedText(before.description, body.description),
        metadata: mergeMetadata(before.metadata, body.metadata),
        updated_at: timestamp(now),
      };
      await saveResource(tx, "environments", tenant, environment);
      return environment;
    },
  }),
  route({
    method: "POST",
    path: "/v1/environments/:environment/archive",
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
    async change({ tenant, params }, tx) {
      const { id } = await requireEnvironment(tx, tenant, params.environment);
      const any = { limit: 1, order: "desc", created: {}, includeArchived: true } as const;
      const [user] = await listSessions(tx, tenant, { environmentId: id }, any);
      if (user)
        throw new ApiError(409, `Session ${user.id} refers to this environment. Delete its sessions, or archive it.`);
      await deleteResource(tx, "environments", tenant, id);
      return { type: "environment_deleted", id, environment_id: id };
    },
  }),
];
