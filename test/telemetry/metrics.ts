import { expect } from "vitest";
import { apiKey } from "../support/server-process.ts";

export const metricsToken = "canary-metrics-token";

/** A scrape, as each sample's name and labels with its value. */
export async function scrape(url: string, key = apiKey): Promise<Record<string, number>> {
  const response = await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${key}` } });
  expect([response.status, response.headers.get("content-type")]).toEqual([200, expect.stringContaining("0.0.4")]);
  const lines = (await response.text()).split("\n").filter((line) => line && !line.startsWith("#"));
  const samples = lines.map((line) => [line.replace(/ \S+$/, ""), Number(line.replace(/.* /, ""))]);
  expect(new Set(samples.map(([name]) => name)).size, "each series once").toBe(lines.length);
  return Object.fromEntries(samples);
}

export async function readiness(url: string): Promise<[number, string]> {
  const response = await fetch(`${url}/readyz`);
  return [response.status, ((await response.json()) as { status: string }).status];
}
