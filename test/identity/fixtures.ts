import { file, tarOf } from "../support/archives.ts";
import { userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { type Holder, skillForm } from "./support.ts";

/** Real things of one tenant's, made afresh for each route, since its request may well destroy them. */
export class Things {
  readonly owner: Holder;
  readonly path: string;
  readonly #made = new Map<string, Promise<string>>();

  constructor(owner: Holder, path: string) {
    this.owner = owner;
    this.path = path;
  }

  /** The value of a path parameter. */
  of(name: string): Promise<string> {
    const make = fixtures[name];
    if (!make)
      throw new Error(`${this.path} has the parameter :${name}. Give it a fixture in test/identity/fixtures.ts.`);
    const made = this.#made.get(name) ?? make(this).then((thing) => (typeof thing === "string" ? thing : thing.id));
    this.#made.set(name, made);
    return made;
  }

  async filled(): Promise<string> {
    let path = this.path;
    for (const [, name] of this.path.matchAll(/:(\w+)/g)) path = path.replace(`:${name}`, await this.of(name));
    return path;
  }

  async first(path: string): Promise<Json> {
    return (await this.owner.get(path)).data[0];
  }
}

const repository = { type: "github_repository", url: "https://git.test/a/b", authorization_token: "made-up-token" };
let serial = 0;

const fixtures: Record<string, (things: Things) => Promise<Json>> = {
  agent: ({ owner, path }) =>
    owner.agent(path.includes(":output") ? steps(bash("echo a > /mnt/session/outputs/a")) : steps(), {
      drover: { publish: path.includes("/invo") || null },
    }),
  instance: async (things) => things.owner.post(`/drover/v1/agents/${await things.of("agent")}/deploy`, { warm: 0 }),
  invocation: async (things) =>
    things.owner.post(`/drover/v1/agents/${await things.of("agent")}/invoke`, { message: "go" }),
  async output(things) {
    const path = `/drover/v1/agents/${await things.of("agent")}/invocations/${await things.of("invocation")}`;
    return (await things.owner.get(path)).outputs[0];
  },
  environment: ({ owner, path }) =>
    /\/(work|keys)\b/.test(path) ? owner.selfHosted() : owner.post("/v1/environments", { name: "e" }),
  session: async (things) =>
    things.owner.session({
      agent: await things.of("agent"),
      resources: things.path.includes(":resource") ? [repository] : [],
    }),
  thread: async (things) => things.first(`/v1/sessions/${await things.of("session")}/threads`),
  resource: async (things) => things.first(`/v1/sessions/${await things.of("session")}/resources`),
  sandbox: async ({ owner }) => (await owner.session()).drover.sandboxes[0],
  async name(things) {
    await things.owner.post(`/drover/v1/sessions/${await things.of("session")}/sandboxes`, { name: "second" });
    return "second";
  },
  async key(things) {
    await things.owner.post(`/drover/v1/sessions/${await things.of("session")}/blackboard/plan`, { value: 1 });
    return "plan";
  },
  port: async () => "8080",
  async work(things) {
    const environment_id = await things.of("environment");
    await things.owner.session({ environment_id });
    return things.first(`/v1/environments/${environment_id}/work`);
  },
  file: ({ owner }) => owner.upload(),
  skill: ({ owner }) => owner.post("/v1/skills", skillForm()),
  image: ({ owner }) => owner.post(`/drover/v1/images?name=image${serial++}`, tarOf(file("bin/bash", "", 0o755))),
  store: ({ owner }) => owner.post("/v1/memory_stores", { name: "notes" }),
  memory: async (things) =>
    things.owner.post(`/v1/memory_stores/${await things.of("store")}/memories`, { path: "/a.md", content: "a" }),
  async version(things) {
    if (things.path.includes(":skill")) return things.first(`/v1/skills/${await things.of("skill")}/versions`);
    await things.of("memory");
    return things.first(`/v1/memory_stores/${await things.of("store")}/memory_versions`);
  },
  dream: async (things) => things.owner.post("/v1/dreams", await dreamOf(things)),
  deployment: async (things) =>
    things.owner.post("/v1/deployments", {
      name: "d",
      agent: await things.of("agent"),
      environment_id: "env_starter",
      initial_events: [userMessage("go")],
    }),
  run: async (things) => things.owner.post(`/v1/deployments/${await things.of("deployment")}/run`),
  vault: ({ owner }) => owner.post("/v1/vaults", { display_name: "v" }),
  credential: async (things) => things.owner.post(`/v1/vaults/${await things.of("vault")}/credentials`, credential),
  endpoint: ({ owner }) =>
    owner.post("/drover/v1/webhook_endpoints", { url: owner.rig.server.url, event_types: ["session.budget_reached"] }),
  delivery: async (things) => things.owner.post(`/drover/v1/webhook_endpoints/${await things.of("endpoint")}/ping`, {}),
  key_id: ({ owner }) => owner.issue({ preset: "viewer" }),
  block: ({ owner }) => owner.post("/drover/v1/blocks", { kind: "tool", target: `tool${serial++}` }),
  erasure: ({ owner }) => owner.post("/drover/v1/erasures", { end_user: `user${serial++}` }),
};

const credential = { auth: { type: "static_bearer", mcp_server_url: "https://mcp.test/", token: "made-up-token" } };

export async function dreamOf(things: Things) {
  return {
    model: `anthropic/${things.owner.rig.model.add(steps()).id}`,
    inputs: [
      { type: "memory_store", memory_store_id: await things.of("store") },
      { type: "sessions", session_ids: [await things.of("session")] },
    ],
  };
}

const firstEntry = async (things: Things) => ({
  event_id: (await things.first(`/drover/v1/sessions/${await things.of("session")}/log`)).id,
});

/** For the routes that refuse an empty body before they look at their path. */
export const bodies: Record<string, (things: Things) => unknown> = {
  "POST /drover/v1/agents/:agent/deploy": () => ({ warm: 0 }),
  "POST /drover/v1/agents/:agent/terminate": async (things) => ({ instance_id: await things.of("instance") }),
  "POST /drover/v1/agents/:agent/invoke": () => ({ message: "go" }),
  "POST /drover/v1/agents/:agent/invoke/stream": () => ({ message: "go" }),
  "POST /v1/sessions/:session/events": () => ({ events: [{ type: "user.interrupt" }] }),
  "POST /v1/sessions/:session/resources": async (things) => ({ type: "file", file_id: await things.of("file") }),
  "POST /v1/sessions/:session/resources/:resource": () => ({ authorization_token: "another-made-up-token" }),
  "POST /drover/v1/sessions/:session/blackboard/:key": () => ({ value: 2 }),
  "POST /drover/v1/sessions/:session/fork": firstEntry,
  "POST /drover/v1/sessions/:session/rewind": firstEntry,
  "POST /drover/v1/sessions/:session/offers": () => ({ recipient: "a".repeat(43) }),
  "POST /drover/v1/sessions/:session/handoffs": () => ({ offer: "none" }),
  "POST /drover/v1/sessions/:session/sandboxes": () => ({ name: "other" }),
  "PUT /drover/v1/sessions/:session/workspace": () => tarOf(file("a", "a")),
  "POST /v1/memory_stores/:store/memories": () => ({ path: "/b.md", content: "b" }),
  "POST /v1/skills/:skill/versions": () => skillForm(),
  "POST /v1/vaults/:vault/credentials": () => credential,
  "POST /drover/v1/environments/:environment/keys": () => ({ name: "k" }),
};

export const queries: Record<string, string> = {
  "/drover/v1/memory_stores/:store/search": "?query=a",
  "/drover/v1/sessions/:session/workspace/file": "?path=.",
};
