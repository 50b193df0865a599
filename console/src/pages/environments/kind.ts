import type { BodyOf, Environment } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { clearing, type Definition, mapOf, valueAt, withoutEmpty } from "../../parts/editor/definition.ts";
import type { Kind } from "../../parts/editor/kind.ts";

export const environmentsPage = { to: "/environments", label: "Environments" };

export function packagesOf({ config }: Environment): Definition {
  return config.type === "cloud" ? withoutEmpty({ ...config.packages, type: null }) : {};
}

export function networkOf({ config }: Environment): string {
  if (config.type === "self_hosted") return "Self-hosted";
  if (config.networking.type === "unrestricted") return "Unrestricted";
  const { allowed_hosts, allow_mcp_servers, allow_package_managers } = config.networking;
  const allowed = [
    ...allowed_hosts,
    allow_package_managers && "package registries",
    allow_mcp_servers && "MCP servers",
  ];
  return allowed.filter(Boolean).join(", ") || "None";
}

export function definitionOf(environment: Environment): Definition {
  const { type: _type, id: _id, scope: _scope, ...rest } = environment;
  const { created_at: _created, updated_at: _updated, archived_at: _archived, ...written } = rest;
  return withoutEmpty({ ...written, config: withoutEmpty({ ...written.config, packages: packagesOf(environment) }) });
}

/** In an update, a permission that is left out or null would stay. Here it is taken away. */
function wholeConfig(base: Environment, config: unknown): unknown {
  if (valueAt(config, "type") !== "cloud") return config;
  const { networking, packages } = mapOf(config);
  const closed = { allowed_hosts: [], allow_mcp_servers: false, allow_package_managers: false };
  return {
    ...mapOf(config),
    networking:
      valueAt(networking, "type") === "limited" ? { ...closed, ...withoutEmpty(mapOf(networking)) } : networking,
    packages: clearing(packagesOf(base), packages),
  };
}

export const environmentKind: Kind<Environment> = {
  home: environmentsPage.to,
  blank: { name: "", config: { type: "cloud", networking: { type: "limited" } } },
  definitionOf,
  read: (environment) => drover.get("/v1/environments/:environment", { params: { environment } }),
  create: (definition) => drover.post("/v1/environments", { body: definition as BodyOf<"POST", "/v1/environments"> }),
  replace(base, definition) {
    const body = {
      ...mapOf(clearing(definitionOf(base), definition)),
      config: wholeConfig(base, definition.config),
      drover: clearing(base.drover, definition.drover),
      metadata: clearing(base.metadata, definition.metadata),
    } as BodyOf<"POST", "/v1/environments/:environment">;
    return drover.post("/v1/environments/:environment", { params: { environment: base.id }, body });
  },
};
