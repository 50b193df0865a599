import { expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { StaleClaim } from "../../src/store/claim.ts";
import { readBlackboard } from "../../src/store/sessions/blackboard.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { serverTools } from "../../src/tools/server/source.ts";
import { scratchFolder } from "../support/processes.ts";
import { resultsOf, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { newSession } from "../support/sessions.ts";

const rig = sharedRig();
const get = (input) => ({ name: "blackboard_get", input });
const set = (key, value, expected_version) => ({ name: "blackboard_set", input: { key, value, expected_version } });

test("the client and the agent share versioned keys, which stay out of the prompt until asked for", async () => {
  const script = steps(
    get({}),
    get({ key: "plan" }),
    set("plan", "stale", 0),
    set("plan", "mine", 1),
    get({ key: "plan", version: 1 }),
    set("plan", ""),
    get({}),
  );
  const session = await rig.session(script, { agent: { drover: { blackboard: true } } });
  expect(
    (await session.drover("POST", "blackboard/plan", { value: { canary: 1 }, expected_version: 0 })).body,
  ).toMatchObject({ version: 1 });

  expect(resultsOf(await session.turn())).toEqual([
    "plan (version 1)",
    'plan, version 1:\n{"canary":1}',
    "expected_version: plan is at version 1, not 0.",
    "plan is now at version 2.",
    'plan, version 1:\n{"canary":1}',
    "plan is now at version 3.",
    "The blackboard is empty.",
  ]);
  expect(session.requests.findIndex(({ text }) => text.includes("canary"))).toBe(2);
  await rig.server.restart();
  expect((await session.drover("GET", "blackboard/plan?version=2")).body).toMatchObject({
    value: "mine",
    actor: "brain",
  });
  expect((await session.facts("blackboard.set")).map(({ version }) => version)).toEqual([1, 2, 3]);
  await session.expectUsable();
});

test("of many writers who expect one version, one wins", async () => {
  const session = await rig.session(steps());
  const replies = await Promise.all(
    Array.from({ length: 10 }, (_, value) => session.drover("POST", "blackboard/lock", { value, expected_version: 0 })),
  );
  expect(replies.map(({ status }) => status).toSorted()).toEqual([200, ...Array(9).fill(409)]);
  expect((await session.drover("GET", "blackboard")).body.data).toEqual([
    replies.find(({ status }) => status === 200).body,
  ]);
});

test("bad keys and values are refused, and an agent without the blackboard has no such tools", async () => {
  const session = await rig.session(steps());
  const statuses = [
    ["POST", "a%20b", { value: 1 }],
    ["POST", "k", {}],
    ["POST", "k", { value: "x".repeat(70_000) }],
    ["GET", "k"],
  ].map(async ([method, key, body]) => (await session.drover(method, `blackboard/${key as string}`, body)).status);
  expect(await Promise.all(statuses)).toEqual([400, 400, 400, 404]);
  await session.turn();
  expect(session.requests[0].tools).not.toContain("blackboard_get");
});

test("a write that is made again after a crash lands once, and a stale brain's not at all", async () => {
  const folder = scratchFolder();
  const store = await Store.open(openSqlite(`${folder}/test.sqlite`), folderBlobs(folder));
  const session = await newSession(store);
  const write = (id, epoch) =>
    serverTools(store).execute({
      session,
      epoch,
      state: { exposure: { marks: [] } },
      call: { id: `sevt_${id.repeat(24)}`, ...set("k", "v", 0) },
    });
  expect(await write("a", 0)).toEqual(await write("a", 0));
  await expect(write("b", 7)).rejects.toBeInstanceOf(StaleClaim);
  expect(await readBlackboard(store, session)).toHaveLength(1);
  await store.close();
});
