/** @module-tag slow */
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { Rig } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

// Node looks for late requests every 30 s.
test("headersMs, requestMs: a body may take longer than the headers, and neither for ever", async () => {
  await using rig = await new Rig().start({ lowered: { headersMs: 10_000, requestMs: 55_000 } });
  const body = JSON.stringify({ display_name: "a" });
  const head = `POST /v1/vaults HTTP/1.1\r\nhost: a\r\nconnection: close\r\nx-api-key: ${apiKey}\r\ncontent-length: ${body.length}\r\n`;
  async function statusAfter(first: string, waitMs: number, rest: string) {
    const socket = connect(Number(new URL(rig.server.url).port), "127.0.0.1");
    socket.write(first);
    const reply = text(socket);
    if (await Promise.race([reply.then(() => false), setTimeout(waitMs, true, { ref: false })])) socket.write(rest);
    return (await reply).split(" ")[1];
  }
  expect(
    await Promise.all([
      statusAfter(head, 2000, `\r\n${body}`),
      statusAfter(head, 52_000, `\r\n${body}`),
      statusAfter(`${head}\r\n`, 45_000, body),
      statusAfter(`${head}\r\n`, 100_000, body),
    ]),
  ).toEqual(["200", "408", "200", "408"]);
});
