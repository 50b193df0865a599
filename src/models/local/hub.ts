import type { Fetch } from "../../net/fetch.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { localLimits } from "./limits.ts";

export interface HubName {
  readonly repo: string;
  readonly file: string;
}

export interface HubFile {
  readonly url: string;
  readonly bytes: number;
  readonly sha256: string;
}

export function hubUrl({ repo, file }: HubName, env: NodeJS.ProcessEnv): string {
  const endpoint = (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  return `${endpoint}/${repo}/resolve/main/${file}`;
}

/** Asks the hub for the size and checksum of a large file, without fetching it. */
export async function describeHubFile(url: string, fetch: Fetch, stop?: AbortSignal): Promise<HubFile> {
  const { status, headers } = await head(url, fetch, stop);
  if (status >= 400) throw new Error(`the hub answered ${status} for ${url}`);
  // The hub describes the file in its redirect to storage. A mirror may serve the file itself.
  const sha256 = /^(?:W\/)?"?([0-9a-f]{64})"?$/.exec(headers.get("x-linked-etag") ?? headers.get("etag") ?? "")?.[1];
  const bytes = Number(headers.get("x-linked-size") ?? headers.get("content-length"));
  if (!sha256 || !(Number.isSafeInteger(bytes) && bytes > 0)) {
    throw new Error(`the hub gave no size and SHA-256 for ${url}`);
  }
  return { url, bytes, sha256 };
}

async function head(url: string, fetch: Fetch, stop?: AbortSignal): Promise<Response> {
  const signal = AbortSignal.any([timeoutSignal(localLimits.hubAnswerMs), ...(stop ? [stop] : [])]);
  const request = { method: "HEAD", redirect: "manual", headers: { "accept-encoding": "identity" }, signal } as const;
  let next = url;
  for (let redirects = 0; redirects <= localLimits.hubRedirectsMax; redirects++) {
    const response = await fetch(next, request).catch((cause: Error) => {
      throw new Error(`${url} cannot be reached (${networkReason(cause)})`, { cause });
    });
    const location = response.headers.get("location");
    if (!location || response.headers.has("x-linked-etag")) return response;
    next = new URL(location, next).href;
  }
  throw new Error(`${url} redirects more than ${localLimits.hubRedirectsMax} times`);
}

/** `fetch` says only "fetch failed" or "terminated", and keeps the reason in the cause. */
export function networkReason(error: Error): string {
  return (error.cause instanceof Error && error.cause.message) || error.message;
}
