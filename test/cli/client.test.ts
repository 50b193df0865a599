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
