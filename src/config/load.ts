import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Catalogue } from "../models/endpoints.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { modelProblems } from "./models.ts";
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
  for (const variable of ["DROVER_DATABASE_URL", "DROVER_BLOB_URL"]) {
    if (env[variable])
      throw new OperatorError(`${variable} is set, but Drover does not run as a cluster node yet: unset it.`);
  }
  const file = named ?? [resolve("drover.yaml"), join(dataFolder, "drover.yaml")].find((path) => existsSync(path));
  const config = file ? await readConfig(file, env) : configSchema.parse({});
  const local = env.DROVER_LOCAL_MODEL || (file && config.local_model && resolve(dirname(file), config.local_model));
  const modules = config.sandboxes.modules.map((path) => resolve(dirname(file ?? "."), path));
  return {
    file,
    config: {
      ...config,
      folder: resolve(dirname(file ?? ".")),
      local_model: local || undefined,
      sandboxes: { ...config.sandboxes, modules },
    },
  };
}

export function catalogueOf(config: Config, env: NodeJS.ProcessEnv): Catalogue {
  return {
    models: config.models,
    routes: config.routes,
    visionModel: config.vision_model,
    defaultModel: config.default_model,
    env,
  };
}

async function readConfig(file: string, env: NodeJS.ProcessEnv): Promise<Config> {
  const { parseYaml } = await import("./yaml.ts");
  return parseYaml(file, readText(file), configSchema, (config) => {
    const [first] = modelProblems(catalogueOf(config, env), config.summary_model);
    return first;
  });
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    const cause = error instanceof TypeError ? "it is not UTF-8 text, so save it as that" : messageOf(error);
    throw new OperatorError(`Cannot read ${file}: ${cause}.`);
  }
}
