import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { createOutbound } from "../../src/net/fetch.ts";
import { onLoopback } from "../support/network.ts";

test("both clients take a proxy with no scheme, and a range in NO_PROXY", async () => {
  using proxy = await onLoopback(createServer(({ url }, response) => response.end(`by proxy to ${url}`)));
  using own = await onLoopback(createServer((_, response) => response.end("direct")));
  const outbound = createOutbound({ HTTP_PROXY: `127.0.0.1:${proxy.port}`, NO_PROXY: "127.0.0.0/8" });
  onTestFinished(() => outbound.close());
  for (const fetch of [outbound.fetch, outbound.api.fetch]) {
    const read = async (url: string) => (await fetch(url, {})).text();
    expect(await read("http://outside.test/a")).toBe("by proxy to http://outside.test/a");
    expect(await read(`http://127.0.0.1:${own.port}/`)).toBe("direct");
  }
});
