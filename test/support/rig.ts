import { readFileSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { until } from "./processes.ts";
import { type Script, ScriptedModel, steps } from "./scripted/server.ts";
import type { Json, ScriptedCall, Seen } from "./scripted/shapes.ts";
import { apiKey, ServerProcess, type ServerSetup } from "./server-process.ts";

export const providerKey = "sk-canary-provider-key";
export const toolset = { type: "agent_toolset_20260401" } as const;
export const asking = (...names: string[]) => ({
  ...toolset,
  configs: names.map((name) => ({ name, permission_policy: { type: "always_ask" } })),
});
export const customTool = (name: string, more = {}) => ({
  type: "custom",
  name,
  description: name,
  input_schema: { type: "object" },
  ...more,
});
export const userMessage = (text: string) => ({
  type: "user.message" as const,
  content: [{ type: "text" as const, text }],
});
export const typesOf = (events: Json[]) => events.map((event) => event.type);
export const ofType = (events: Json[], type: string) => events.filter((event) => event.type === type);
export const textOf = (event: Json): string => event.content.map((block: Json) => block.text).join("");
/** Untrusted text as the model was shown it, without its fence. */
export const unfenced = (text: string) => text.replace(/<(untrusted-\w+) [^\n]*>\n(.*?)\n<\/\1>/gs, "$2");
export const resultsOf = (events: Json[]) => ofType(events, "agent.tool_result").map(textOf);

/** A server, a scripted model behind it, and the official SDK in front. */
export class Rig {
  readonly model = new ScriptedModel();
  readonly server = new ServerProcess();
  client!: Anthropic;

  async start(setup: ServerSetup | ((modelUrl: string) => ServerSetup) = {}): Promise<this> {
    const { url } = await this.model.start();
    const given = typeof setup === "function" ? setup(url) : setup;
    const providers = {
      ANTHROPIC_API_KEY: providerKey,
      ANTHROPIC_BASE_URL: url,
      OPENAI_BASE_URL: `${url}/v1`,
      GOOGLE_GEMINI_BASE_URL: url,
    };
    this.server.setup = {
      ...given,
      config: { limits: { model_retry_base_ms: 5 }, ...given.config },
      env: { ...providers, ...given.env },
    };
    await this.server.start();
    this.client = new Anthropic({ baseURL: this.server.url, apiKey, maxRetries: 0 });
    return this;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.server[Symbol.asyncDispose]();
    this.model.stop();
    this.expectNoFaults();
  }

  expectNoFaults(): void {
    expect(this.model.refusals.splice(0), "requests that a real provider would refuse").toEqual([]);
    expect(this.server.output, "the server's output").not.toMatch(/^\s+at |Warning/m);
  }

  /** A request as no SDK would send it. A string or bytes go as they are. */
  async http(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const raw = typeof body === "string" || body instanceof Uint8Array || body === undefined;
    const init = { method, headers: { "x-api-key": apiKey, ...headers }, body: raw ? body : JSON.stringify(body) };
    const response = await fetch(this.server.url + path, init as RequestInit);
    return { status: response.status, headers: response.headers, body: (await response.json()) as Json };
  }

  async session(script: Script, { provider = "anthropic", agent = {}, session = {} } = {}): Promise<TestSession> {
    const { id, requests } = this.model.add(script);
    const made = await this.client.beta.agents.create({
      name: "test",
      model: `${provider}/${id}`,
      tools: [toolset],
      ...agent,
    });
    const created = await this.client.beta.sessions.create({
      agent: made.id,
      environment_id: "env_starter",
      ...session,
    });
    return new TestSession(this, created, requests);
  }

  /** A session in an environment of its own, which has these options under `drover`. */
  async sessionIn(drover: object, script: Script, { config = {}, ...more }: Json = {}): Promise<TestSession> {
    const { status, body } = await this.http("POST", "/v1/environments", {
      name: "test",
      config: { type: "cloud", ...config },
      drover,
    });
    expect(status, JSON.stringify(body)).toBe(200);
    return this.session(script, { ...more, session: { environment_id: body.id, ...more.session } });
  }

  /** Has the model make these calls, one a step, and returns their results. */
  async calls(...calls: ScriptedCall[]): Promise<string[]> {
    return resultsOf(await (await this.session(steps(...calls))).turn());
  }
}

/** One rig for all the tests of a file. */
export function sharedRig(setup?: Parameters<Rig["start"]>[0]): Rig {
  const rig = new Rig();
  beforeAll(() => rig.start(setup).then(() => {}));
  afterEach(() => rig.expectNoFaults());
  afterAll(() => rig[Symbol.asyncDispose]());
  return rig;
}

export class TestSession {
  readonly rig: Rig;
  readonly id: string;
  readonly requests: Seen[];
  /** Of the main sandbox. */
  sandboxId: string;

  constructor(rig: Rig, created: Json, requests: Seen[]) {
    this.rig = rig;
    this.id = created.id;
    this.sandboxId = created.drover.sandboxes[0].id;
    this.requests = requests;
  }

  get folder(): string {
    return join(this.rig.server.data, "hand", "sandboxes", "default", this.sandboxId);
  }

  /** The host's path of the workspace's own layer. */
  get workspace(): string {
    return join(this.folder, "volume", "files", "workspace");
  }

  /** A file of the workspace, read from the host. */
  file(name: string): string | undefined {
    try {
      return readFileSync(join(this.workspace, name), "utf8");
    } catch (error) {
      if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
      throw error;
    }
  }

  async send(...events: Json[]): Promise<Json[]> {
    return (await this.rig.client.beta.sessions.events.send(this.id, { events })).data ?? [];
  }

  /** Sends events, and returns what is streamed up to the next idle. */
  async exchange(events: Json[], query = {}): Promise<Json[]> {
    const stream = await this.rig.client.beta.sessions.events.stream(this.id, query);
    await this.send(...events);
    const seen: Json[] = [];
    for await (const event of stream) if (seen.push(event) && event.type === "session.status_idle") break;
    return seen;
  }

  turn(text = "go"): Promise<Json[]> {
    return this.exchange([userMessage(text)]);
  }

  history(query = {}): Promise<Json[]> {
    return Array.fromAsync(this.rig.client.beta.sessions.events.list(this.id, query));
  }

  async log(): Promise<Json[]> {
    const entries: Json[] = [];
    for (let from = 1; from; ) {
      const { body } = await this.rig.http("GET", `/drover/v1/sessions/${this.id}/log?from=${from}`);
      entries.push(...body.data);
      from = body.next_from;
    }
    return entries;
  }

  /** One of Drover's own routes of this session. */
  async drover(method: string, path: string, body?: unknown) {
    return this.rig.http(method, `/drover/v1/sessions/${this.id}/${path}`, body);
  }

  /** The fork shares this session's script, and so its list of requests. */
  async fork(event_id: string): Promise<TestSession> {
    const { status, body } = await this.drover("POST", "fork", { event_id });
    expect(status, JSON.stringify(body)).toBe(200);
    return new TestSession(this.rig, body, this.requests);
  }

  async rewind(event_id: string): Promise<Json> {
    const { status, body } = await this.drover("POST", "rewind", { event_id });
    expect(status, JSON.stringify(body)).toBe(200);
    this.sandboxId = body.drover.sandboxes[0].id;
    return body;
  }

  /** What the registry says of the main sandbox. */
  async sandbox(): Promise<Json> {
    return (await this.rig.http("GET", `/drover/v1/sandboxes/${this.sandboxId}`)).body;
  }

  async facts(type: string): Promise<Json[]> {
    return (await this.log()).map(({ fact }) => fact).filter((fact) => fact.type === type);
  }

  retrieve(): Promise<Json> {
    return this.rig.client.beta.sessions.retrieve(this.id);
  }

  /** Waits until the session is idle, and returns its history. */
  async settled(): Promise<Json[]> {
    await until(async () => (await this.retrieve()).status === "idle");
    return this.history();
  }

  /** Whatever has happened, a session takes its next message. */
  async expectUsable(): Promise<void> {
    const events = await this.turn("one more");
    expect(events.at(-1)).toMatchObject({ stop_reason: { type: "end_turn" } });
    expect(typesOf(events)).toContain("agent.message");
  }
}
