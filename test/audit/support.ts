import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { cleanEnv, droverBin, launch } from "../support/processes.ts";
import type { Rig } from "../support/rig.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";

/** The body of a request that must succeed. */
export async function ok(rig: Rig, ...request: Parameters<Rig["http"]>): Promise<Json> {
  const { status, body } = await rig.http(...request);
  expect(status, JSON.stringify(body)).toBe(200);
  return body;
}

export async function trail(rig: Rig, query: Record<string, string> = {}, headers = {}): Promise<Json[]> {
  const search = new URLSearchParams({ order: "asc", limit: "1000", ...query });
  return (await ok(rig, "GET", `/drover/v1/audit?${search.toString()}`, undefined, headers)).data;
}

export async function exported(rig: Rig, query = ""): Promise<string> {
  return (
    await fetch(`${rig.server.url}/drover/v1/audit/export?${query}`, { headers: { "x-api-key": apiKey } })
  ).text();
}

export function drover({ server }: Rig, ...args: string[]) {
  const env = cleanEnv(server.home, { DROVER_URL: server.url, DROVER_API_KEY: apiKey });
  return launch(process.execPath, [droverBin, ...args], { cwd: server.home, env }).ended;
}

/** A new tenant, and the headers of its admin. */
export async function newTenant(rig: Rig, id: string) {
  await ok(rig, "POST", "/drover/v1/tenants", { id });
  const key = await ok(rig, "POST", "/drover/v1/keys", { name: id, preset: "admin" }, { "anthropic-workspace-id": id });
  return { "x-api-key": key.secret };
}

/** The files below a folder whose names or bytes hold this text. */
export function filesHolding(folder: string, text: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    try {
      if (entry.name.includes(text)) return path;
      if (entry.isDirectory()) return filesHolding(path, text);
      return entry.isFile() && readFileSync(path).includes(text) ? path : [];
    } catch (error) {
      // An overlay's work folder is closed even to its owner, and a file may go while this looks.
      if (error.code === "ENOENT" || (error.code === "EACCES" && entry.name === "work")) return [];
      throw error;
    }
  });
}
