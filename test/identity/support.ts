import Anthropic from "@anthropic-ai/sdk";
import { expect } from "vitest";
import { type Rig, toolset } from "../support/rig.ts";
import type { Script } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";

/** Whoever holds one key. */
export class Holder {
  readonly rig: Rig;
  readonly secret: string;
  readonly id: string;
  readonly #headers: Record<string, string>;

  constructor(rig: Rig, { secret = apiKey, id = "key_admin" }: Json = {}, tenant?: string) {
    this.rig = rig;
    this.secret = secret;
    this.id = id;
    this.#headers = { "x-api-key": secret, ...(tenant && { "anthropic-workspace-id": tenant }) };
  }

  get sdk(): Anthropic["beta"] {
    const options = { baseURL: this.rig.server.url, apiKey: this.secret, authToken: null, maxRetries: 0 };
    return new Anthropic({ ...options, defaultHeaders: this.#headers }).beta;
  }

  fetch(method: string, path: string, body?: unknown, headers = {}): Promise<Response> {
    const isRaw = body === undefined || body instanceof FormData || body instanceof Uint8Array;
    const init = { method, headers: { ...this.#headers, ...headers }, body: isRaw ? body : JSON.stringify(body) };
    return fetch(this.rig.server.url + path, init as RequestInit);
  }

  /** The status and, if it is a refusal, its message. */
  async tries(method: string, path: string, body?: unknown, headers = {}): Promise<string> {
    const response = await this.fetch(method, path, body, headers);
    if (!response.ok) return `${response.status} ${((await response.json()) as Json).error.message}`;
    await response.body?.cancel();
    return `${response.status}`;
  }

  async ok(method: string, path: string, body?: unknown, headers = {}): Promise<Json> {
    const response = await this.fetch(method, path, body, headers);
    const text = await response.text();
    expect(response.status, `${method} ${path}: ${text}`).toBe(200);
    return JSON.parse(text);
  }

  get(path: string): Promise<Json> {
    return this.ok("GET", path);
  }

  post(path: string, body: unknown = {}): Promise<Json> {
    return this.ok("POST", path, body);
  }

  async ids(path: string): Promise<string[]> {
    return (await this.get(path)).data.map(({ id }: Json) => id);
  }

  async issue(terms: object): Promise<Holder> {
    return new Holder(this.rig, await this.post("/drover/v1/keys", { name: "test", ...terms }));
  }

  async environmentKey(environment: string, terms = {}): Promise<Holder> {
    const key = await this.post(`/drover/v1/environments/${environment}/keys`, { name: "workers", ...terms });
    return new Holder(this.rig, key);
  }

  async selfHosted(): Promise<string> {
    return (await this.post("/v1/environments", { name: "ours", config: { type: "self_hosted" } })).id;
  }

  async agent(script: Script, more = {}): Promise<string> {
    const model = `anthropic/${this.rig.model.add(script).id}`;
    return (await this.post("/v1/agents", { name: "test", model, tools: [toolset], ...more })).id;
  }

  session(more = {}): Promise<Json> {
    return this.post("/v1/sessions", starting(more));
  }

  upload(text = "notes"): Promise<Json> {
    return this.post("/v1/files", formOf("file", "notes.txt", text));
  }
}

export const starting = (more = {}) => ({ agent: "agent_starter", environment_id: "env_starter", ...more });

export function formOf(field: string, name: string, text: string): FormData {
  const form = new FormData();
  form.append(field, new File([text], name));
  return form;
}

export const skillForm = (text = "Fold twice.") =>
  formOf("files[]", "folding/SKILL.md", `---\nname: folding\ndescription: Folds paper.\n---\n${text}\n`);

/** The admin of a new tenant. */
export async function newTenant(rig: Rig, id: string): Promise<Holder> {
  await new Holder(rig).post("/drover/v1/tenants", { id });
  return new Holder(rig, {}, id).issue({ preset: "admin" });
}

/** The holder of the token in a polled item. */
export function tokenOf(rig: Rig, work: Json): Holder {
  return new Holder(rig, { secret: JSON.parse(Buffer.from(work.secret, "base64url").toString()).sessions_token });
}
