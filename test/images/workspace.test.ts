import { randomBytes } from "node:crypto";
import { zstdCompressSync } from "node:zlib";
import { expect, test } from "vitest";
import { file, link, tarOf } from "../support/archives.ts";
import { ofType, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();

async function exported(session, query = "") {
  const url = `${rig.server.url}/drover/v1/sessions/${session.id}/workspace${query}`;
  return (await fetch(url, { headers: { "x-api-key": apiKey } })).bytes();
}

test("nothing of a workspace's archive is unpacked unless all of it passes", async () => {
  const session = await rig.session(steps(bash("ls -A")));
  const early = [file("first"), file("large", randomBytes(9 * 2 ** 20))];
  const bad = [
    [tarOf(...early, file("../x")), /"\.\.\/x" has "\.\."/],
    [tarOf(...early, link("out", "here/.."), link("here", ".")), /"out" is a link that leads out/],
    [tarOf(...early).subarray(0, -1024), /cut short/],
  ];
  for (const [archive, message] of bad) {
    const { status, body } = await session.drover("PUT", "workspace", archive);
    expect([status, body.error.message]).toEqual([400, expect.stringMatching(message)]);
  }
  expect((await session.drover("PUT", "workspace", zstdCompressSync(tarOf(file("good"))))).status).toBe(200);
  expect(resultsOf(await session.turn())).toEqual(["good\n"]);
});

test("a workspace that was exported can be imported, unless a link in it leads out", async () => {
  const make = String.raw`mkdir -p d/empty; echo a > $'caf\xe9'; ln $'caf\xe9' d/hard; ln -s ../d/hard d/soft; mkfifo pipe
    echo b > "$(printf 'long%.0s' {1..60})"; chmod 700 d`;
  const list = bash(String.raw`find . -mindepth 1 -printf '%y %m %n %p %l\n' | sort | cat -v; cat d/soft`);
  const origin = await rig.session(steps(bash(make), list, { text: "ok" }, bash("ln -s /etc out")));
  const [, listed] = ofType(await origin.turn(), "agent.tool_result");
  for (const query of ["", `?event_id=${listed.id}`]) {
    const copy = await rig.session(steps(list));
    expect((await copy.drover("PUT", "workspace", await exported(origin, query))).body).toMatchObject({
      type: "workspace_import",
    });
    expect(resultsOf(await copy.turn())).toEqual(resultsOf([listed]));
  }
  await origin.turn();
  expect((await origin.drover("PUT", "workspace", await exported(origin))).body.error.message).toMatch(
    /"out" is a link/,
  );
});
