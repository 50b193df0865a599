import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, mkdtempSync, readFileSync, realpathSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { catalogueOf, loadConfig } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { namedVolumes } from "../config/volumes.ts";
import { removeTree } from "../hand/cell.ts";
import { dataFolderOf, findServer } from "../host/data-folder.ts";
import { findProgram } from "../host/programs.ts";
import { resolveModel } from "../models/endpoints.ts";
import { locateModel } from "../models/local/model-file.ts";
import { createOutbound } from "../net/fetch.ts";
import { plainText } from "../protocol/content.ts";
import { messageOf } from "../protocol/errors.ts";
import type { DriverInfo } from "../protocol/hand.ts";
import { ReconnectingHand } from "../sandboxes/hand-client.ts";
import { dialLocalHand } from "../sandboxes/local-hand.ts";
import { diagnoseDrivers, diagnoseSandbox, type Finding } from "./diagnose.ts";
import type { DataOptions } from "./options.ts";
import { examineVolumes } from "./volumes.ts";

export async function examineHost(options: DataOptions & { model?: string }): Promise<Finding[]> {
  const { env } = process;
  const dataFolder = dataFolderOf(options.data, env);
  const { finding, drivers } = await probeSandbox(env);
  const findings: Finding[] = [
    { subject: "Node", works: true, detail: process.versions.node },
    finding,
    examineBridge(),
    examineDataFolder(dataFolder),
  ];
  try {
    const { file, config } = await loadConfig(options.config, dataFolder, env);
    findings.push(
      { subject: "Configuration", works: true, detail: file ?? "none, which is fine" },
      ...diagnoseDrivers(drivers, config.sandboxes),
      ...(namedVolumes(config.volumes, env).length > 0 ? [examineVolumes(env)] : []),
      ...(options.model
        ? await (await import("./round-trip.ts")).examineModels(options.model, config, env)
        : [await examineModel(config, env)]),
    );
  } catch (error) {
    findings.push({ subject: "Configuration", works: false, detail: messageOf(error) });
  }
  return findings;
}

export async function examineSandbox(env: NodeJS.ProcessEnv): Promise<Finding> {
  return (await probeSandbox(env)).finding;
}

/** Starts a guest under this driver, and runs a command in it. */
export function examineDriver(env: NodeJS.ProcessEnv, driver: string): Promise<Finding> {
  const subject = `Driver ${driver}`;
  return trySandbox(env, driver).then(
    () => ({ subject, works: true, detail: "a guest starts and runs commands" }),
    (error: unknown) => ({ subject, works: false, detail: messageOf(error) }),
  );
}

/** There are no drivers to tell of unless the default one works, as the others start inside it. */
async function probeSandbox(env: NodeJS.ProcessEnv): Promise<{ finding: Finding; drivers: DriverInfo[] }> {
  const sysctl = (name: string) => {
    const file = join("/proc/sys", ...name.split("."));
    return existsSync(file) ? readFileSync(file, "utf8").trim() : undefined;
  };
  const path = process.platform === "linux" && findProgram("bwrap", env);
  if (!path) return { finding: diagnoseSandbox({ platform: process.platform, sysctl }), drivers: [] };
  const version = /\d+(\.\d+)+/.exec(spawnSync(path, ["--version"], { encoding: "utf8" }).stdout ?? "")?.[0] ?? "";
  const facts = { platform: "linux", bubblewrap: { path: realpathSync(path), version }, sysctl } as const;
  return trySandbox(env).then(
    (drivers) => ({ finding: diagnoseSandbox(facts), drivers }),
    (error: unknown) => ({ finding: diagnoseSandbox({ ...facts, failure: messageOf(error) }), drivers: [] }),
  );
}

/** Goes the whole way that a tool call does, through a hand of its own. */
async function trySandbox(env: NodeJS.ProcessEnv, driver = "bubblewrap"): Promise<DriverInfo[]> {
  await using cleanUp = new AsyncDisposableStack();
  const folder = cleanUp.adopt(mkdtempSync(join(tmpdir(), "drover-doctor-")), removeTree);
  const hand = cleanUp.adopt(new ReconnectingHand(() => dialLocalHand(folder, env)), (client) => client.close());
  const command = `for tool in cat chmod dd find grep head mv realpath sed sort stat tar xargs; do hash $tool || exit; done; echo >probe`;
  const sandbox = { tenant: "doctor", id: "probe" };
  const blueprint = {
    environment_id: "probe",
    driver,
    mounts: [],
    quotas: {},
    checkpoints: null,
    pool_max: 0,
  };
  await hand.request({ method: "open", sandbox, blueprint, layers: {}, supplied: {} });
  const { journal, drivers } = await hand.info();
  const call = { session: sandbox, sandbox, epoch: 1, journal, call_id: "probe" };
  const outcome = await hand.request({ method: "execute", ...call, name: "bash", input: { command } });
  if (outcome.status !== "finished") throw new Error("the hand died");
  if (outcome.result.is_error)
    throw new Error(plainText(outcome.result.content).replace(/ The operator can run .*/, ""));
  return drivers;
}

function examineBridge(): Finding {
  const subject = "Sandbox network";
  if (findProgram("socat", { PATH: "/usr/local/bin:/usr/bin" })?.startsWith("/usr/"))
    return { subject, works: true, detail: "socat is there to reach the proxy" };
  return {
    subject,
    works: false,
    detail: "socat is not installed, so no sandbox can reach its proxy",
    remedy: "sudo apt-get install -y socat",
  };
}

function examineDataFolder(folder: string): Finding {
  const subject = "Data folder";
  let existing = folder;
  while (!existsSync(existing)) existing = dirname(existing);
  try {
    accessSync(existing, constants.W_OK);
  } catch {
    return { subject, works: false, detail: `${existing} is not writable`, remedy: "choose another with --data" };
  }
  const { bavail, bsize } = statfsSync(existing);
  const freeMegabytes = Math.floor((bavail * bsize) / 1e6);
  const server = findServer(folder);
  const detail = `${folder}, with ${freeMegabytes} MB free${server ? `, served at ${server.url}` : ""}`;
  return freeMegabytes >= 100
    ? { subject, works: true, detail }
    : { subject, works: false, detail, remedy: "free some space" };
}

async function examineModel(config: Config, env: NodeJS.ProcessEnv): Promise<Finding> {
  const subject = "Default model";
  const usual = resolveModel("default", catalogueOf(config, env));
  if (usual.type === "endpoint")
    return {
      subject,
      works: true,
      detail: `${usual.endpoint.name} is configured. \`drover doctor --model default\` tries it`,
    };
  if (usual.type !== "local") return { subject, works: false, detail: usual.reason };

  const remedy =
    "set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OLLAMA_HOST, or DROVER_LOCAL_MODEL to a GGUF file";
  const outbound = createOutbound(env);
  try {
    const { path, source } = await locateModel(config.local_model, env, outbound.fetch, new AbortController().signal);
    if (!["llama-server", "micromamba", "mamba", "conda"].some((name) => findProgram(name, env))) {
      return {
        subject,
        works: false,
        detail: "llama.cpp is missing",
        remedy: `install micromamba or llama.cpp, or ${remedy}`,
      };
    }
    return {
      subject,
      works: true,
      detail: source ? `local, to be downloaded from ${source.url}` : `local, from ${path}`,
    };
  } catch (error) {
    return {
      subject,
      works: false,
      detail: `no provider is configured, and no local model can be had: ${messageOf(error)}`,
      remedy,
    };
  } finally {
    await outbound.close();
  }
}
