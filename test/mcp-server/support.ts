import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { onTestFinished } from "vitest";
import type { Holder } from "../identity/support.ts";
import { cleanEnv, droverBin, scratchFolder } from "../support/processes.ts";
import type { Json } from "../support/scripted/shapes.ts";

export type Generation = "2025-11-25" | "2026-07-28";

const transports = {
  http: ({ rig, secret }: Holder): Transport =>
    new StreamableHTTPClientTransport(new URL("/mcp", rig.server.url), {
      requestInit: { headers: { authorization: `Bearer ${secret}` } },
    }),
  stdio({ rig, secret }: Holder): Transport {
    const cwd = scratchFolder();
    const env = cleanEnv(cwd, { DROVER_URL: rig.server.url, DROVER_API_KEY: secret }) as Record<string, string>;
    return new StdioClientTransport({ command: process.execPath, args: [droverBin, "mcp"], cwd, env });
  },
};

/** The official client, with this holder's key. */
export async function connected(
  holder: Holder,
  generation: Generation = "2026-07-28",
  over: "http" | "stdio" = "http",
) {
  const mode = generation === "2026-07-28" ? { pin: generation } : "legacy";
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(transports[over](holder));
  onTestFinished(() => client.close());
  return {
    client,
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: async (name: string, input: Json = {}, options = {}): Promise<Json> => {
      const {
        content,
        structuredContent,
        isError = false,
      }: Json = await client.callTool({ name, arguments: input }, options);
      return { ...structuredContent, content, text: content[0]?.text, isError };
    },
  };
}
