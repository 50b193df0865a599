// Imports session bundles in which one value is wrong, and whose digests and chain are true. None may get a 5xx.
import assert from "node:assert";
import * as fc from "fast-check";
import { link } from "../../src/store/chain.ts";
import { Holder, skillForm } from "../identity/support.ts";
import { bundleOf, filesOf } from "../moving/support.ts";
import { Rig, toolset } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { coordinator, member, start, wait } from "../threads/support.ts";
import { place, requireOwnNetwork, runs } from "./support.ts";

requireOwnNetwork();
await using rig = await new Rig().start();
const admin = new Holder(rig);
const worker = await member(rig, "worker", steps());
const skills = [{ type: "custom", skill_id: (await admin.post("/v1/skills", skillForm())).id }];
const session = await coordinator(
  rig,
  steps(bash("echo a > /mnt/session/outputs/a"), start("worker"), wait),
  [worker],
  {
    agent: { tools: [toolset], skills },
    session: { resources: [{ type: "file", file_id: (await admin.upload()).id }] },
  },
);
await session.turn();
const good = await filesOf(
  Buffer.from(await (await admin.fetch("GET", `/drover/v1/sessions/${session.id}/export`)).bytes()),
);

/** Each value below `owner`, by where it lies. */
function placesIn(owner: Json, path: string): { owner: Json; key: string; path: string }[] {
  return Object.entries(typeof owner === "object" && owner ? owner : {}).flatMap(([key, value]) => [
    { owner, key, path: `${path}.${key}` },
    ...placesIn(value, `${path}.${key}`),
  ]);
}

const reads = [
  ...["", "/events", "/threads", "/resources"].map((path) => `/v1/sessions/ID${path}`),
  ...["conversation", "trace", "context", "diff"].map((path) => `/drover/v1/sessions/ID/${path}`),
  "/drover/v1/sessions",
  "/drover/v1/verify",
];
const wrong = [undefined, null, true, -1, 1.5, 1e300, "", "x", [], [null], {}];
const failures: string[] = [];
let taken = 0;
for (const [at, kind] of await fc.sample(fc.tuple(place, place), runs(300))) {
  const contents = JSON.parse(String(good.get("session.json")));
  const log = String(good.get("log/1.jsonl"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const ref = { tenant: contents.tenant, id: contents.session_id };
  const facts = log.flatMap(({ fact }) => placesIn(fact, fact.type));
  // The agent's tools would otherwise be most of them.
  const places = [...placesIn(contents, "session.json"), ...facts].filter(({ path }) => path.split(".").length < 8);
  const { owner, key, path } = places[at % places.length];
  owner[key] = wrong[kind % wrong.length];
  const change = `${path} = ${JSON.stringify(owner[key])}`;
  for (const [index, entry] of log.entries())
    Object.assign(entry, link(ref, log[index - 1]?.hash ?? "", entry, JSON.stringify(entry.fact)));
  const files = new Map(good)
    .set("session.json", Buffer.from(JSON.stringify({ ...contents, head: log.at(-1).hash })))
    .set("log/1.jsonl", Buffer.from(log.map((entry) => JSON.stringify(entry)).join("\n")));

  const { status, body } = await rig.http("POST", "/drover/v1/session_imports", await bundleOf(files, "session"));
  if (status >= 500) failures.push(`${change}: the import`);
  if (status !== 200) continue;
  taken++;
  for (const read of reads)
    if ((await admin.tries("GET", read.replace("ID", body.id))).startsWith("5")) failures.push(`${change}: ${read}`);
  if ((await admin.tries("DELETE", `/v1/sessions/${body.id}`)) !== "200") failures.push(`${change}: its deletion`);
}
console.log(`${taken} were taken.`, failures, rig.server.output.match(/^.*Error.*\n.*\n.*/gm));
assert(taken > 0 && failures.length === 0);
