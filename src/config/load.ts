import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Catalogue, resolveModel } from "../models/endpoints.ts";
import { messageOf, OperatorError, type Problem } from "../protocol/errors.ts";
import { type Config, configSchema } from "./schema.ts";

export interface LoadedConfig {
  /** Undefined if there is none, which is fine. */
  readonly file: string | undefined;
  readonly config: Config;
}

/** Reads the named file, or else `drover.yaml` from the working directory or the data folder. */
export async function loadConfig(
  named: string | undefined,
  dataFolder: string,
  env: NodeJS.ProcessEnv,
): Promise<LoadedConfig> {
  for (const variable of ["DROVER_DATABASE_URL", "DROVER_BLOB_URL", "DROVER_MASTER_KEY"]) {
    if (env[variable])
      throw new OperatorError(`${variable} is set, but Drover does not run as a cluster node yet: unset it.`);
  }
  const file = named ?? [resolve("drover.yaml"), join(dataFolder, "drover.yaml")].find((path) => existsSync(path));
  const config = file ? await readConfig(file, env) : configSchema.parse({});
  const local = env.DROVER_LOCAL_MODEL || (file && config.local_model && resolve(dirname(file), config.local_model));
  return { file, config: { ...config, local_model: local || undefined } };
}

export function catalogueOf(config: Config, env: NodeJS.ProcessEnv): Catalogue {
  return { models: config.models, defaultModel: config.default_model, env };
}

async function readConfig(file: string, env: NodeJS.ProcessEnv): Promise<Config> {
  const { parseYaml } = await import("./yaml.ts");
  return parseYaml(file, readText(file), configSchema, (config) => crossCheck(config, env));
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    const cause = error instanceof TypeError ? "it is not UTF-8 text, so save it as that" : messageOf(error);
    throw new OperatorError(`Cannot read ${file}: ${cause}.`);
  }
}

function crossCheck(config: Config, env: NodeJS.ProcessEnv): Problem | undefined {
  const lacksUrl = Object.entries(config.models).find(
    ([, entry]) => entry.provider === "openai-compatible" && !entry.base_url,
  );
  if (lacksUrl) return { path: ["models", lacksUrl[0], "base_url"], message: "is required for this provider" };
  const resolution = resolveModel("default", catalogueOf(config, env));
  return resolution.type === "unknown" ? { path: ["default_model"], message: resolution.reason } : undefined;
}
