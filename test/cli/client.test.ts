import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Client } from "../../src/cli/client.ts";

test("a wrong key fails a first request at once, and is looked up again while a server restarts", async () => {
  await using server = createServer((request, response) => {
    response.writeHead(request.headers["x-api-key"] === "new" ? 200 : 401, { connection: "close" }).end("{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  const keys = ["old", "old", "new"];
  const client = new Client(
    () => ({ url: `http://127.0.0.1:${port}`, key: keys.shift() ?? "" }),
    new AsyncDisposableStack(),
  );

  await expect(client.get("/drover/v1/caller")).rejects.toThrow(/401/);
  expect(await client.patiently(() => client.get("/drover/v1/caller"))).toEqual({});
});

test("a reply that never comes, stalls or breaks off counts as an unreachable server", async () => {
  await using server = createServer(({ url }, response) => {
    if (url === "/v1/agents/stalls") response.write("{");
    if (url === "/v1/agents/breaks") response.write("{", () => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  const client = new Client(() => ({ url: `http://127.0.0.1:${port}` }));
  const get = (agent: string, timeoutMs?: number) => client.get("/v1/agents/:agent", { params: { agent }, timeoutMs });

  for (const agent of ["never", "stalls"])
    await expect(get(agent, 100)).rejects.toMatchObject({
      isUnreachable: true,
      message: expect.stringContaining("no answer in 0.1 s"),
    });
  await expect(get("breaks")).rejects.toMatchObject({ isUnreachable: true });
  server.closeAllConnections();
});
