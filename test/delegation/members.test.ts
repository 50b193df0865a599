import { expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";
import {
  allText,
  call,
  coordinator,
  expectOneRun,
  lastText,
  member,
  start,
  threadsOf,
  wait,
} from "../threads/support.ts";
import { roster, said, workflow } from "../workflows/support.ts";
import { allowed, delegationsOf, finishing, peer, slowPeer } from "./peer.ts";

const rig = sharedRig({ config: openLoopback });

const standIn = ({ url }: Json, name = "shearer") =>
  member(rig, name, steps(), { drover: { remote: { url, ...allowed } } });
const tasksOf = async (session) => (await session.drover("GET", "tasks")).body.data;
const task = (id: string, depends_on: string[] = []) =>
  call("create_task", { id, description: `Do the ${id}.`, depends_on });
const team = { agent: { drover: { team: true } } };

test("a coordinator hears at its next step that a member's card has changed, and is marked only then", async () => {
  using shearer = await peer(finishing("done"));
  const session = await coordinator(rig, steps(), [await standIn(shearer)]);
  await session.turn();
  expect((await session.retrieve()).drover.marks).toEqual([]);

  shearer.card = {
    ...shearer.card,
    version: "2",
    skills: [{ id: "dip", name: "Dipping", description: "Against lice." }],
  };
  await session.turn();
  expect(allText(session.requests.at(-1))).toMatch(
    /member shearer has changed.*<untrusted-\w+ source="peer:.*Dipping: Against lice/s,
  );
  expect((await session.retrieve()).drover.marks).toEqual([expect.stringMatching(/^peer:/)]);
  await session.expectUsable();
  expect(allText(session.requests.at(-1)).match(/has changed/g)).toHaveLength(1);
});

test("a remote member whose agent has forgotten an ended task takes the next message all the same", async () => {
  using shearer = await peer(finishing("a fleece"));
  const session = await rig.session(steps(), {
    agent: { tools: [], drover: { remote: { url: shearer.url, ...allowed } } },
  });
  await session.turn();
  const [{ task_id }] = await delegationsOf(session);
  shearer.meddle = ({ body }, response) =>
    body?.params?.id === task_id &&
    response.json({ jsonrpc: "2.0", id: body.id, error: { code: -32001, message: "Gone" } });
  expect(said(await session.turn())).toEqual(["a fleece"]);
});

test("a remote worker asks its coordinator, is answered, and reports with a file, all with no model of its own", async () => {
  using shearer = await peer((work) => {
    if (work.text === "shear") return work.status("INPUT_REQUIRED", "Which flock?");
    work.artifact([{ text: `Sheared ${work.text.split("\n")[0]}.` }, { raw: btoa("40"), filename: "tally" }]);
    work.status("COMPLETED");
  });
  const worker = await standIn(shearer);
  const script = steps(
    { calls: [start("shearer", "shear"), wait] },
    { calls: [call("send_to_agent", { to: "shearer", message: "the north one" }), wait] },
    bash("cat /mnt/session/artifacts/*/tally"),
  );
  const session = await coordinator(rig, script, [worker], { agent: { tools: [toolset] } });
  expectOneRun(await session.turn());

  expect(allText(session.requests[1])).toMatch(/<untrusted-.*needs an answer before it can go on:\nWhich flock\?/s);
  expect(lastText(session.requests[2])).toMatch(/Sheared the north one\.\nFile: .*\/mnt\/session\/artifacts\//);
  expect(lastText(session.requests[3])).toContain("\n40\n");
  expect(worker.requests).toEqual([]);
  const [, thread] = await threadsOf(session);
  expect(await delegationsOf(session)).toMatchObject([{ thread_id: thread.id, state: "completed" }]);
  expect(new Set(shearer.messages.map(({ taskId }) => taskId)).size).toBe(1);
});

test("in a team it is given each task that it claims, and what comes back completes or fails the task", async () => {
  using shearer = await peer((work) =>
    work.text.includes("dipping") ? work.status("REJECTED", "I do not dip.") : finishing("Done well.")(work),
  );
  const tasks = [task("gathering"), task("shearing", ["gathering"]), task("dipping"), task("selling")];
  const script = steps({ calls: [...tasks, start("shearer", "Be gentle."), wait] });
  const session = await coordinator(rig, script, [await standIn(shearer)], team);
  expectOneRun(await session.turn());

  expect(shearer.messages.map(({ parts }) => parts[0].text)).toEqual([
    "Be gentle.\n\nYou have the task gathering:\nDo the gathering.",
    "You have the task shearing:\nDo the shearing.\n\nThe result of gathering:\nDone well.",
    "You have the task dipping:\nDo the dipping.",
  ]);
  expect(await tasksOf(session)).toMatchObject([
    { status: "completed", owner: { name: "shearer" }, marks: [expect.stringMatching(/^peer:/)] },
    { status: "completed", result: "Done well." },
    { status: "failed", result: expect.stringContaining("I do not dip.") },
    { status: "open" },
  ]);
});

test("a task that never reached it goes back on the list, and the lead hears why", async () => {
  using shearer = await peer(() => {});
  shearer.meddle = (_, response) => response.sendStatus(503);
  const script = steps({ calls: [task("shearing"), start("shearer"), wait] });
  const session = await coordinator(rig, script, [await standIn(shearer)], team);
  await session.turn();
  expect(await tasksOf(session)).toMatchObject([{ status: "open", owner: null }]);
  expect(allText(session.requests[1])).toMatch(/shearer has stopped.*HTTP 503/s);
});

test("stopping the thread cancels the remote task", async () => {
  using shearer = await slowPeer();
  const stopping = async () => {
    await until(async () => (await delegationsOf(session))[0]?.progress);
    return { calls: [call("stop_agent", { agent: "shearer" })] };
  };
  const session = await coordinator(rig, steps(start("shearer"), stopping), [await standIn(shearer)]);
  await session.turn();
  expect(shearer.canceled).toEqual([shearer.messages[0].taskId]);
});

test("a plan runs it as an agent, and holds its answer to a schema", async () => {
  using shearer = await peer((work) => finishing(work.text.startsWith("count") ? '{"kg": 3}' : "about three")(work));
  const source = `const schema = { type: "object", properties: { kg: { type: "number" } }, required: ["kg"] };
    const { kg } = agent("shearer", "count", { schema });
    try { agent("shearer", "guess", { schema }); } catch (error) { return [kg, error.message]; }`;
  const session = await workflow(rig, source, { multiagent: roster([await standIn(shearer)]) });
  expect(JSON.parse(said(await session.turn())[0])).toEqual([
    3,
    expect.stringMatching(/did not finish.*about three.*kg/s),
  ]);
  expect(shearer.messages[0].parts[0].text).toMatch(/^count\n\nAnswer with JSON.*"kg"/);
});

test("a session of its own is one conversation, and a message that comes in mid-task loses no result", async () => {
  using shearer = await slowPeer();
  const session = await rig.session(steps(), {
    agent: { tools: [], drover: { remote: { url: shearer.url, ...allowed } } },
  });
  await session.send(userMessage("the ewes"));
  await until(() => shearer.messages.length);
  await session.send(userMessage("the rams"));
  shearer.goOn();
  expect(said(await session.settled())).toEqual(["40 fleeces\n\n40 fleeces"]);
  const [{ contextId }] = shearer.messages;
  expect(shearer.messages).toMatchObject([
    { parts: [{ text: "the ewes" }] },
    { contextId, parts: [{ text: "the rams" }] },
  ]);
});
