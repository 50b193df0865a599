// Two installations, and a workspace that goes from one to the other and back. Each is killed once on the way.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { DroverClient } from "drover/client";

const [model = "default"] = process.argv.slice(2);
const command = join(import.meta.dirname, "..", "bin", "drover.js");
await using folder = await mkdtempDisposable(join(tmpdir(), "drover-handoff-"));
// Both are on this machine, and no agent may reach a private address unless its operator says so.
const config = join(folder.path, "drover.yaml");
await writeFile(config, 'egress: { allow_private: ["127.0.0.1"] }');

/** A `drover serve` with a data folder, a key and a signing key of its own. */
async function install(name: string) {
  const key = randomUUID();
  let server: ChildProcess;
  async function start(port: string): Promise<string> {
    const args = [command, "serve", "--port", port, "--data", join(folder.path, name), "--config", config];
    const child = spawn(process.execPath, args, {
      env: { ...process.env, DROVER_API_KEY: key },
      stdio: ["ignore", "pipe", "inherit"],
    });
    server = child;
    for await (const line of createInterface(child.stdout)) {
      const [, url] = /listening on (\S+)/.exec(line) ?? [];
      if (url) return url;
    }
    throw new Error(`The ${name} did not start.`);
  }
  const stop = (signal: NodeJS.Signals) => (server.kill(signal) ? once(server, "exit") : undefined);
  const url = await start("0");
  return {
    url,
    api: new DroverClient({ url, key }),
    async crash() {
      await stop("SIGKILL");
      await start(new URL(url).port);
      console.log(`The ${name} was killed, and is back.`);
    },
    async [Symbol.asyncDispose]() {
      await stop("SIGTERM");
    },
  };
}

await using farm = await install("farm");
await using lab = await install("lab");

// The lab publishes an agent that takes handoffs, and gives the farm a key that can only invoke.
await lab.api.post("/v1/agents", {
  body: {
    name: "Code runner",
    description: "Runs code and tests in a workspace that it is handed.",
    model,
    system: "You run code. Say what you are about to do, and then do it.",
    tools: [{ type: "agent_toolset_20260401" }],
    drover: { publish: { handoff: "workspace" } },
  },
});
const { secret } = await lab.api.post("/drover/v1/keys", { body: { name: "farm", scopes: ["agents:invoke"] } });

// The farm's orchestrator knows only the lab's directory, and has no tool that runs anything.
const directory = `${lab.url}/a2a`;
const vault = await farm.api.post("/v1/vaults", { body: { display_name: "Partners" } });
await farm.api.post("/v1/vaults/:vault/credentials", {
  params: { vault: vault.id },
  body: { auth: { type: "static_bearer", mcp_server_url: directory, token: secret ?? "" } },
});
const orchestrator = await farm.api.post("/v1/agents", {
  body: {
    name: "Orchestrator",
    model,
    system: "You cannot run code. Find a remote agent that can, and delegate to it. It gets your workspace.",
    drover: {
      agent_directories: [{ url: directory }],
      discovery: { handoff: "workspace", permission_policy: { type: "always_allow" } },
    },
  },
});
const { id: session } = await farm.api.post("/v1/sessions", {
  body: { agent: orchestrator.id, environment_id: "env_starter", vault_ids: [vault.id] },
});
const params = { session };

async function upload(from: string, ...names: string[]): Promise<void> {
  const body = new Blob([execFileSync("tar", ["-c", "-C", from, ...names])]);
  await farm.api.put("/drover/v1/sessions/:session/workspace", { params, body });
}

/** One turn. The stream goes on by itself when the farm is back. */
async function ask(text: string, victims: { crash(): Promise<void> }[] = []): Promise<void> {
  const stream = await farm.api.follow(session);
  const events = [{ type: "user.message" as const, content: [{ type: "text" as const, text }] }];
  await farm.api.post("/v1/sessions/:session/events", { params, body: { events } });
  for await (const event of stream) {
    if (event.type === "session.error") console.error(event.error.message);
    if (event.type === "session.status_idle") break;
    const delegation =
      event.type === "session.updated" && event.drover && "delegation" in event.drover && event.drover.delegation;
    if (!delegation) continue;
    console.log(`${delegation.name}: ${delegation.progress ?? delegation.state}`);
    if (delegation.progress) for (const victim of victims.splice(0)) await victim.crash();
  }
  const { data } = await farm.api.get("/drover/v1/sessions/:session/handoffs", { params, query: { limit: 2 } });
  for (const { direction, files, moved_blobs, moved_bytes } of data.toReversed())
    console.log(`The farm has ${direction} ${files} files. Blobs moved: ${moved_blobs}, of ${moved_bytes} bytes.`);
  const report = await farm.api.fetch("GET", "/drover/v1/sessions/:session/workspace/file", {
    params,
    query: { path: "report.txt" },
  });
  console.log(`report.txt:\n${await report.text()}`);
}

const task = "Have `bash test.sh > report.txt` run in the workspace. Nothing is to be mended.";
await upload(import.meta.dirname, "wool.csv", "-C", "rations", ".");
await ask(task, [lab, farm]);

await writeFile(join(folder.path, "rations.sh"), "bales_for() {\n  echo $((($1 + 11) / 12))\n}\n");
await upload(folder.path, "--transform=s,^,src/,", "rations.sh");
await ask(`I have changed src/rations.sh. ${task}`);
