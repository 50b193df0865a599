import { expect, test } from "vitest";
import { Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { Rig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";

/** Where Hono, left to itself, would answer otherwise than a route means to. */

test("HEAD gives a stream's headers and takes no work, and a download that fails is cut and reported", async () => {
  const rig = await new Rig().start({ env: { DROVER_LOG_FORMAT: "json" } });
  await using _ = rig.server;
  using __ = { [Symbol.dispose]: () => rig.model.stop() };
  const operator = new Holder(rig);
  const environment_id = await operator.selfHosted();
  const { id } = await operator.session({ environment_id });
  const worker = await operator.environmentKey(environment_id);

  const { status, headers } = await operator.fetch("HEAD", `/v1/sessions/${id}/events/stream`);
  expect([status, headers.get("content-type")]).toEqual([200, "text/event-stream"]);
  const poll = `/v1/environments/${environment_id}/work/poll?reclaim_older_than_ms=3600000`;
  expect((await worker.fetch("HEAD", poll)).status).toBe(200);
  expect(await worker.get(poll)).toMatchObject({ data: { id } });

  const session = await rig.session(steps());
  await session.exchange([userMessage("go")]);
  await operator.get("/drover/v1/audit");
  await rig.server.stored.query("update entries set payload = '{' where session_id = ? and seq = 3", session.id);
  const download = operator.fetch("GET", `/drover/v1/sessions/${session.id}/transcript`).then((reply) => reply.text());
  await expect(download).rejects.toThrow(/terminated|fetch failed/);
  await until(() => rig.server.output.includes("JSON"));
  const lines = rig.server.output.split("\n").filter((line) => /Error|^\s+at /.test(line));
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ session_id: session.id }]);
});
