import { createReadStream, existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Catalogue } from "../models/endpoints.ts";
import { describeProblem, OperatorError } from "../protocol/errors.ts";
import { modelProblems } from "./models.ts";
import { type Config, type ConfigInput, configSchema } from "./schema.ts";

export interface LoadedConfig {
  /** Undefined if there is none, which is fine. */
  readonly file: string | undefined;
  readonly config: Config;
}

/** Takes the given object, or reads the named file, or else `drover.yaml` from the working directory or the data folder. */
export async function loadConfig(
  given: ConfigInput | string | undefined,
  dataFolder: string,
  env: NodeJS.ProcessEnv,
): Promise<LoadedConfig> {
  const source = given ?? [resolve("drover.yaml"), join(dataFolder, "drover.yaml")].find((path) => existsSync(path));
  const file = typeof source === "string" ? source : undefined;
  const config = file ? await readConfig(file, env) : checkConfig(source || {}, env);
  const folder = resolve(dirname(file ?? "."));
  const local = env.DROVER_LOCAL_MODEL || (config.local_model && resolve(folder, config.local_model));
  const modules = config.sandboxes.modules.map((path) => resolve(folder, path));
  return {
    file,
    config: {
      ...config,
      folder,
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

function checkConfig(given: unknown, env: NodeJS.ProcessEnv): Config {
  const { data: config, error } = configSchema.safeParse(given, { jitless: true });
  if (error) throw new OperatorError(`config: ${describeProblem(error, "the object")}`);
  const [problem] = modelProblems(catalogueOf(config, env), config.summary_model);
  if (problem) throw new OperatorError(`config: ${problem.path.join(".")}: ${problem.message}`);
  return config;
}

async function readConfig(file: string, env: NodeJS.ProcessEnv): Promise<Config> {
  const { readDocuments } = await import("./yaml.ts");
  const [document, second] = await readDocuments(file, createReadStream(file));
  if (second) throw second.complaint({ path: [], message: "a second document begins, and a configuration is one" });
  if (!document) return checkConfig({}, env);
  const config = document.parse(configSchema);
  const [problem] = modelProblems(catalogueOf(config, env), config.summary_model);
  if (problem) throw document.complaint(problem);
  return config;
}
