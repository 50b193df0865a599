import { readBounded } from "../net/bounded.ts";
import type { Fetch } from "../net/fetch.ts";
import { limits } from "../protocol/limits.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import type { RefreshOutcome, Validation } from "../protocol/vault.ts";
import { valuesOf } from "./auth.ts";
import type { Refresher } from "./refresh.ts";
import type { OpenCredential } from "./safe.ts";
import { shownReply } from "./shown.ts";

type Failure = Validation["mcp_probe"];
export type Verdict = Pick<Validation, "status" | "mcp_probe" | "refresh">;

/** Tries a token on its MCP server. After a 401 it refreshes the token, and tries the new one. */
export async function validate(
  open: OpenCredential,
  url: string,
  fetch: Fetch,
  refresher: Refresher,
): Promise<Verdict> {
  const known = valuesOf(open.secrets);
  const mcp_probe = await probe(fetch, url, open.secrets.value, known);
  if (mcp_probe?.http_response?.status_code !== 401) return { status: statusOf(mcp_probe), mcp_probe, refresh: null };
  if (!open.secrets.refresh_token)
    return { status: "invalid", mcp_probe, refresh: { status: "no_refresh_token", http_response: null } };

  const { current, outcome = null } = await refresher.refresh(open, fetch, { insist: true });
  if (!current || (current.secrets.value === open.secrets.value && outcome?.status !== "succeeded"))
    return { status: !current || isRefusal(outcome) ? "invalid" : "unknown", mcp_probe, refresh: outcome };
  const again = await probe(fetch, url, current.secrets.value, [...known, ...valuesOf(current.secrets)]);
  return { status: statusOf(again), mcp_probe: again, refresh: outcome };
}

function statusOf(failure: Failure): Verdict["status"] {
  if (!failure) return "valid";
  return [401, 403].includes(failure.http_response?.status_code ?? 0) ? "invalid" : "unknown";
}

/** RFC 6749 has these two for its other endpoint, and servers use them at this one too. */
const passingErrors = ["server_error", "temporarily_unavailable"];

/** As against a failure that may pass. The error's code (RFC 6749, section 5.2) counts even in a 200, as GitHub sends it. */
function isRefusal(outcome: RefreshOutcome | null): boolean {
  const { status_code: status = 0, body = "" } = outcome?.http_response ?? {};
  if (status >= 500 || status === 408 || status === 429) return false;
  const [, code] = /"error"\s*:\s*"(\w+)"/.exec(body) ?? [];
  return code ? !passingErrors.includes(code) : status >= 400;
}

/** Connects as a session would, and lists the tools. Null if that works. */
async function probe(fetch: Fetch, url: string, token: string, secrets: readonly string[]): Promise<Failure> {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const deadline = timeoutSignal(limits.credentialProbeMs);
  const failure: NonNullable<Failure> = { method: "initialize", http_response: null };
  const watched: Fetch = async (input, init) => {
    const signal = AbortSignal.any([deadline, ...(init?.signal ? [init.signal] : [])]);
    const response = await fetch(input, { ...init, signal });
    if (init?.method !== "POST") return response;
    failure.http_response = null;
    if (response.ok) return response;
    const body = await readBounded(response, limits.tokenReplyBytesMax).then(String, () => undefined);
    failure.http_response = shownReply(response, body, secrets);
    return new Response(body || null, response);
  };
  const client = new Client({ name: "drover", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { fetch: watched, requestInit }), {
      signal: deadline,
    });
    failure.method = "tools/list";
    if (client.getServerCapabilities()?.tools) await client.listTools(undefined, { signal: deadline });
    return null;
  } catch {
    return failure;
  } finally {
    await client.close();
  }
}
