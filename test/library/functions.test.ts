import { once } from "node:events";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../../src/index.ts";
import { limits } from "../../src/protocol/limits.ts";
import { until } from "../support/processes.ts";
import { ofType, providerKey, resultsOf, unfenced } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { sharedEmbedding } from "./support.ts";

const calls = [];
const tool = (name, run, more = {}) =>
  defineTool({
    name,
    description: name,
    input: { type: "object" },
    rules: { effects: [] },
    run(input, call) {
      calls.push({ name, input, ...call });
      return run(input, call);
    },
    ...more,
  });
const callsOf = (session) => calls.filter((call) => call.session.id === session.id);

const circular = {};
circular.self = circular;
const values = {
  json: { a: [1] },
  nothing: undefined,
  blob: new Blob(["a,b"], { type: "text/csv" }),
  secret: `key ${providerKey} \ud800`,
  circular,
  huge: "x".repeat(limits.functionResultBytesMax + 1),
};

const add = z.object({ a: z.number(), b: z.number().default(10) }).refine(({ a }) => a !== 13, "13 is unlucky");
const tools = [
  tool("add", ({ a, b }) => a + b, { input: add }),
  tool("give", ({ what }) => values[what]),
  tool("fail", () => Promise.reject(new Error("out of stock"))),
  tool("send", () => "sent", { rules: { effects: ["sends"] } }),
  tool("pay", () => "paid", {
    permission: "always_ask",
    rules: { constraints: [{ type: "condition", cel: "input.cents <= 100" }] },
  }),
  tool("hang", () => new Promise(() => {})),
  tool("slow", (_, { signal }) => once(signal, "abort"), { rules: { timeout_ms: 20 } }),
];
const rig = sharedEmbedding({ tools });

const naming = (...named) => ({
  agent: { tools: [], drover: { function_tools: named.map((name) => (name.name ? name : { name })) } },
});
const confirm = (events) => ({
  type: "user.tool_confirmation",
  tool_use_id: events.at(-1).stop_reason.event_ids[0],
  result: "allow",
});

test("a function gets what its schema makes of the arguments, and who is calling", async () => {
  const script = steps(...[{ a: 1 }, { a: "one" }, { a: 13 }].map((input) => ({ name: "add", input })));
  const session = await rig.session(script, {
    ...naming("add"),
    session: { metadata: { shop: "north" }, drover: { end_user: "ada" } },
  });
  const events = await session.turn();

  expect(resultsOf(events)).toEqual([
    "11",
    "The call was not run: a: must be number.",
    "The call was not run: input: 13 is unlucky.",
  ]);
  expect(session.requests[0].body.tools).toMatchObject([{ name: "add", input_schema: { required: ["a"] } }]);
  expect(callsOf(session)).toMatchObject([
    {
      id: ofType(events, "agent.tool_use")[0].id,
      input: { a: 1, b: 10 },
      session: { tenant: "default", keyId: "key_local", endUser: "ada", metadata: { shop: "north" }, marks: [] },
    },
  ]);
});

test("whatever a function returns or throws becomes a result", async () => {
  const gives = Object.keys(values).map((what) => ({ name: "give", input: { what } }));
  const session = await rig.session(steps({ calls: [...gives, { name: "fail" }] }), naming("give", "fail"));
  const events = await session.turn();

  expect(resultsOf(events)).toEqual([
    '{"a":[1]}',
    "Done.",
    "a,b",
    "key [redacted] \ufffd",
    expect.stringMatching(/^The call ran, but its result is lost: Converting circular/),
    expect.stringMatching(/^The call ran, but its result is lost: it has over/),
    "out of stock",
  ]);
  expect(ofType(events, "agent.tool_result").map((event) => +event.is_error)).toEqual([0, 0, 0, 0, 1, 1, 1]);
  await session.expectUsable();
});

test("a result is marked, so a function that sends then waits for approval, and the audit trail has both", async () => {
  const session = await rig.session(steps({ name: "add", input: { a: 1 } }, { name: "send" }), naming("add", "send"));
  const events = await session.turn();
  expect(ofType(events, "agent.tool_use")[1].drover.reason).toMatch(/sends outward.*tool:add/);
  expect(session.requests[1].messages.at(-1).text).toMatch(/^<untrusted-\w+ source="tool:add"/);
  expect(callsOf(session)).toHaveLength(1);

  expect(resultsOf(await session.exchange([confirm(events)]))).toEqual(["sent"]);
  const { body } = await rig.http("GET", `/drover/v1/audit?session_id=${session.id}&types[]=call.decided`);
  expect(body.data.map(({ tool, outcome }) => `${tool} ${outcome}`).sort()).toEqual(["add allow", "send ask"]);
});

test("an agent can make a function stricter, and not looser", async () => {
  const pay = (cents) => ({ name: "pay", input: { cents } });
  const rules = {
    constraints: [{ type: "condition", cel: "input.cents > 0" }],
    limits: [{ per: "session", calls: 1 }],
  };
  const session = await rig.session(
    steps(pay(500), pay(0), pay(5), pay(6)),
    naming({ name: "pay", permission_policy: { type: "always_allow" }, rules }),
  );
  const first = await session.turn();
  expect(ofType(first, "agent.tool_use").map((use) => use.evaluated_permission)).toEqual(["deny", "deny", "ask"]);
  const second = await session.exchange([confirm(first)]);
  expect(resultsOf(await session.exchange([confirm(second)]))).toEqual([expect.stringMatching(/the limit is 1 calls/)]);
  expect(callsOf(session).map(({ input }) => input.cents)).toEqual([5]);

  await expect(rig.session(steps(), naming({ name: "pay", rules: { idempotent: true } }))).rejects.toThrow(
    /rules.idempotent: is not a known field/,
  );
});

test("a time-out and an interrupt abort the signal, and end the call even if the function goes on", async () => {
  const session = await rig.session(steps({ name: "slow" }, { name: "hang" }), {
    agent: { tools: [], drover: { ...naming("slow", "hang").agent.drover, trusted_sources: ["tool:*"] } },
  });
  const turn = session.turn();
  await until(() => callsOf(session).length === 2);
  expect(callsOf(session).map(({ signal }) => signal.aborted)).toEqual([true, false]);
  await session.send({ type: "user.interrupt" });

  expect(resultsOf(await turn)).toEqual([expect.stringMatching(/ran past 20 ms/), expect.stringMatching(/cut off/)]);
  expect(callsOf(session)[1].signal.aborted).toBe(true);
  await session.expectUsable();
});

test("a function that the server lacks is refused by name", async () => {
  await expect(rig.session(steps(), naming("refund"))).rejects.toThrow(
    /drover.function_tools: this server has no function named refund. It has: add, give/,
  );
});

test("a stored session follows the program: it goes on without a function that has gone, and uses a new definition", async () => {
  const script = ({ messages }) =>
    messages.at(-1).role === "user" ? { calls: [{ name: "add", input: { a: 1 } }] } : { text: "done" };
  const session = await rig.session(script, naming("add"));
  const waiting = await rig.session(steps({ name: "pay", input: { cents: 1 } }), naming("pay"));
  expect(resultsOf(await session.turn())).toEqual(["11"]);
  const asked = await waiting.turn();

  await rig.embed({});
  const events = await session.turn();
  expect(ofType(events, "session.error")).toMatchObject([{ error: { message: expect.stringMatching(/named add/) } }]);
  expect(resultsOf(events)).toEqual([expect.stringMatching(/no such tool/)]);
  expect(resultsOf(await waiting.exchange([confirm(asked)]))).toEqual([expect.stringMatching(/no longer has/)]);
  await waiting.expectUsable();
  await expect(
    rig.client.beta.sessions.create({ agent: (await session.retrieve()).agent.id, environment_id: "env_starter" }),
  ).rejects.toThrow(/no function named add/);

  await rig.embed({ tools: [tool("add", () => "new", { description: "Adds anew." })] });
  await session.turn();
  expect(session.requests.at(-1).body.tools).toMatchObject([{ description: "Adds anew." }]);
  expect(unfenced(session.requests.at(-1).messages.at(-1).text)).toBe("new");
  await session.turn();
  expect(await session.facts("tools.defined")).toHaveLength(3);
});
