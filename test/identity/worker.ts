import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";

/** The official SDK's worker, as a process of its own. */

const [baseURL, environmentId, environmentKey, ttl] = process.argv.slice(2);
const workdir = process.cwd();

/** A worker mounts memory at /mnt/memory of its machine. This one is shown a folder of its own in that place. */
async function confined(input: string, init: RequestInit): Promise<Response> {
  const url = new URL(input);
  if (ttl && url.pathname.endsWith("/heartbeat")) url.searchParams.set("desired_ttl_seconds", ttl);
  const response = await fetch(url, init);
  if (!/\/sessions\/\w+$/.test(url.pathname)) return response;
  const text = (await response.text()).replaceAll("/mnt/memory", join(workdir, "memory"));
  return new Response(text, { status: response.status, headers: { "content-type": "application/json" } });
}

const client = new Anthropic({ baseURL, apiKey: null, authToken: environmentKey, fetch: confined });
const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort());
await client.beta.environments.work
  .worker({ environmentId, environmentKey, workdir })
  .run(AbortSignal.any([stopping.signal, AbortSignal.timeout(120_000)]));
