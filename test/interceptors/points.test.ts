import { createHmac } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { points } from "../../src/protocol/interception.ts";
import { root, until } from "../support/processes.ts";
import {
  asking,
  customTool,
  ofType,
  resultsOf,
  sharedRig,
  type TestSession,
  textOf,
  toolset,
  userMessage,
} from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { oblige } from "./obliging.ts";
import { choosing, filler, githubToken, Hook } from "./support.ts";

const hook = await new Hook().start();
afterAll(() => hook.stop());
beforeEach(() => hook.reset());

const signingKey = Buffer.from(filler(32));
const module = join(import.meta.dirname, "obliging.ts");
const off = (entry: object) => ({ default: false, ...entry });
const rig = sharedRig({
  env: { HOOK_SECRET: `whsec_${signingKey.toString("base64")}`, HOOK_TOKEN: "bearer-for-the-hook" },
  config: {
    interceptors: {
      detector: { model: "anthropic/guard", action: "ask", default: false },
      added: [
        { name: "module", module },
        { name: "hook", url: hook.url, points, secret_env: "HOOK_SECRET", token_env: "HOOK_TOKEN" },
        { name: "hasty_module", module, points: ["before_tool"], timeout_ms: 50 },
        { name: "hasty_hook", url: hook.url, points: ["before_tool"], timeout_ms: 200 },
        { name: "patient_hook", url: hook.url, points: ["before_model"], timeout_ms: 300_000, on_failure: "pass" },
        { name: "wary_hook", url: hook.url, points: ["before_tool"], on_failure: "ask" },
        {
          name: "house_rules",
          module: join(root, "examples/house-rules.ts"),
          options: { code_names: ["Bluebell"], refund_max: 100 },
        },
      ].map(off),
    },
  },
});

const herding = steps(
  { reasoning: "Hm.", text: "I hear a wolf.", calls: [bash("echo wolf | tee seen")] },
  { text: "Done." },
);

function sessionWith(name: string, purpose = "none", script: Script = herding) {
  const drover = { interceptors: { [name]: true }, purposes: { [purpose]: { tools: ["*"] } } };
  return rig.session(script, { agent: { drover }, session: { drover: { purpose } } });
}

const rulings = async (session: TestSession) =>
  (await session.facts("interceptor.ruled")).map(({ point, rule, action }) => `${point} ${rule} ${action}`);
const said = (events: Json[]) => ofType(events, "agent.message").map(textOf);
const lastSeen = (session: TestSession) => session.requests.at(-1)?.messages.at(-1)?.text;

async function resume(session: TestSession): Promise<Json[]> {
  const stream = await rig.client.beta.sessions.events.stream(session.id);
  expect((await session.drover("POST", "resume")).status).toBe(200);
  for await (const event of stream) if (event.type === "session.status_idle") break;
  return session.history();
}

describe.each(["module", "hook"])("a %s", (name) => {
  const suspended = { drover: { cause: "suspended", rule: name, reason: "There is a predator" } };
  beforeEach(() => {
    hook.answer = ({ point, subject, purpose }) => oblige(point, subject, purpose);
  });

  /** Every ruling leaves a session that takes its next message. */
  function ruling(purpose: string, does: string, check: (session: TestSession) => Promise<void>) {
    test(`${purpose.replace("-", ", ")}: ${does}`, async () => {
      const session = await sessionWith(name, purpose);
      await check(session);
      hook.reset();
      await session.expectUsable();
    });
  }

  for (const point of points) {
    ruling(`${point}-pass`, "changes and records nothing", async (session) => {
      const events = await session.turn("a wolf");
      expect([said(events), resultsOf(events)]).toEqual([["I hear a wolf.", "Done."], ["wolf\n"]]);
      expect(await rulings(session)).toEqual([]);
    });
  }

  ruling("user_input-rewrite", "the original is never stored", async (session) => {
    await session.turn("the wolf is here");
    expect(session.requests[0].messages[0].text).toBe("the lamb is here");
    expect(JSON.stringify(await session.log())).not.toContain("wolf is here");
    expect(await rulings(session)).toEqual([`user_input ${name} rewrite`]);
  });

  ruling("user_input-ask", "the model waits until a person resumes", async (session) => {
    await session.send(userMessage("a wolf"));
    await until(async () => (await session.history()).some(({ type }) => type === "session.status_idle"));
    expect((await session.history()).at(-1)).toMatchObject(suspended);
    expect(session.requests).toEqual([]);
    expect(said(await resume(session))).toEqual(["I hear a wolf.", "Done."]);
  });

  ruling("user_input-block", "the request is refused", async (session) => {
    await expect(session.send(userMessage("a wolf"))).rejects.toThrow(`refused by ${name}: There is a predator.`);
    expect(await session.history()).toEqual([]);
  });

  ruling("before_model-rewrite", "the provider sees it, and the log does not", async (session) => {
    const events = await session.turn("a wolf");
    expect(session.requests.map(({ text }) => text.includes("wolf"))).toEqual([false, false]);
    expect(session.requests[1].messages[1]).toMatchObject({
      calls: [{ input: { command: "echo lamb | tee seen" } }],
      reasoning: [{ text: "Hm.", signature: expect.any(String) }],
    });
    expect(resultsOf(events)).toEqual(["wolf\n"]);
  });

  ruling("before_model-ask", "each request waits for a person", async (session) => {
    expect((await session.turn("a wolf")).at(-1)).toMatchObject(suspended);
    expect(session.requests).toHaveLength(0);
    expect((await resume(session)).at(-1)).toMatchObject(suspended);
    expect(session.requests).toHaveLength(1);
    expect(said(await resume(session)).at(-1)).toBe("Done.");
  });

  ruling("before_model-block", "the turn ends with no request", async (session) => {
    expect((await session.turn("a wolf")).at(-1)).toMatchObject({ drover: { cause: "blocked" } });
    expect(session.requests).toEqual([]);
    expect(await rulings(session)).toEqual([`before_model ${name} block`]);
  });

  ruling("after_model-rewrite", "text and calls change, and signed reasoning stays", async (session) => {
    const events = await session.exchange([userMessage("go")], { event_deltas: ["agent.message"] });
    expect([said(events), resultsOf(events)]).toEqual([["I hear a lamb.", "Done."], ["lamb\n"]]);
    expect(JSON.stringify(events)).not.toContain("wolf");
    expect(session.requests[1].messages[1].reasoning).toEqual([{ text: "Hm.", signature: expect.any(String) }]);
  });

  ruling("after_model-ask", "the reply's calls wait for a person", async (session) => {
    expect((await session.turn()).at(-1)).toMatchObject(suspended);
    expect(session.file("seen")).toBeUndefined();
    expect(resultsOf(await resume(session))).toEqual(["wolf\n"]);
  });

  test("after_model, block: the reply is discarded", async () => {
    const script: Script = (request, earlier) => (earlier.length === 0 ? herding(request, earlier) : { text: "Done." });
    const session = await sessionWith(name, "after_model-block", script);
    expect((await session.turn()).at(-1)).toMatchObject({ drover: { cause: "blocked" } });
    expect(JSON.stringify(await session.log())).not.toContain("wolf");
    await session.expectUsable();
  });

  ruling("before_tool-rewrite", "the new input runs, and is the one shown", async (session) => {
    const events = await session.turn();
    expect(ofType(events, "agent.tool_use")[0].input).toEqual({ command: "echo lamb | tee seen" });
    expect(session.file("seen")).toBe("lamb\n");
  });

  ruling("before_tool-ask", "the call waits for its confirmation", async (session) => {
    const [tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;
    expect(session.file("seen")).toBeUndefined();
    const events = await session.exchange([{ type: "user.tool_confirmation", tool_use_id, result: "allow" }]);
    expect(resultsOf(events)).toEqual(["wolf\n"]);
  });

  ruling("before_tool-block", "the call is not run, and the model is told why", async (session) => {
    await session.turn();
    expect(lastSeen(session)).toBe("The call was not run: There is a predator.");
    expect(session.file("seen")).toBeUndefined();
  });

  ruling("after_tool-ask", "the model reads the result only once a person resumes", async (session) => {
    expect((await session.turn()).at(-1)).toMatchObject(suspended);
    expect(session.requests).toHaveLength(1);
    await resume(session);
    expect(lastSeen(session)).toBe("wolf\n");
  });

  ruling("after_tool-block", "the result is withheld", async (session) => {
    const withheld = "The call ran, and its result is withheld: There is a predator.";
    expect([resultsOf(await session.turn()), lastSeen(session)]).toEqual([[withheld], withheld]);
  });

  test("after_tool, rewrite: the log and the model get the new result", async () => {
    const session = await sessionWith(name, "after_tool-rewrite", steps(bash("printf %s wo lf")));
    expect([resultsOf(await session.turn()), lastSeen(session)]).toEqual([["lamb"], "lamb"]);
    await session.expectUsable();
  });
});

test.each([
  ["rewrite", "a lamb"],
  ["block", "its result is withheld"],
  ["ask", "a wolf"],
])("a client's result passes after_tool too: %s", async (action, seen) => {
  hook.answer = ({ point, subject }) => oblige(point, subject, `after_tool-${action}`);
  const session = await rig.session(steps({ name: "look" }), choosing({ hook: true }, { tools: [customTool("look")] }));
  const [custom_tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;
  const { content } = userMessage("a wolf");
  await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id, content }]);
  if (action === "ask") {
    expect(session.requests).toHaveLength(1);
    await resume(session);
  }
  expect(lastSeen(session)).toContain(seen);
  await session.expectUsable();
});

test("the reason for a denial is the user's input too", async () => {
  hook.answer = ({ point, subject }) => oblige(point, subject, "user_input-rewrite");
  const session = await rig.session(steps(bash("true")), choosing({ hook: true }, { tools: [asking("bash")] }));
  const [tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;
  const deny_message = `a wolf has ${githubToken}`;
  await session.exchange([{ type: "user.tool_confirmation", tool_use_id, result: "deny", deny_message }]);
  expect(lastSeen(session)).toBe("The user denied this call: a lamb has [redacted:github_token]");
  expect(JSON.stringify(await session.log())).not.toContain(githubToken);
});

test("to let a summary's prompt through is not to let the next prompt through", async () => {
  const drover = { interceptors: { hook: true }, context_tokens: 4000 };
  const session = await rig.session(() => ({ text: "word ".repeat(1000) }), { agent: { tools: [], drover } });
  hook.at("before_model", ({ subject }) =>
    subject.system.includes("You write the summary") || JSON.stringify(subject).includes("A summary of this")
      ? { action: "ask", reason: "it is worth a look" }
      : { action: "pass" },
  );
  await until(async () => (await session.turn()).at(-1).drover?.cause === "suspended");
  const made = session.requests.length;
  expect((await resume(session)).at(-1).drover).toMatchObject({ cause: "suspended" });
  expect(session.requests).toHaveLength(made + 1);
});

test("a detector that is to ask holds a message for a person, also when it gives no verdict", async () => {
  const answers = ["unsafe", "who can say"];
  rig.model.add(() => ({ text: answers.shift() ?? "safe" }), "guard");
  for (const reason of ["the detector takes it for a prompt injection", "the interceptor detector failed"]) {
    const session = await sessionWith("detector", "none", steps());
    expect((await session.turn()).at(-1)).toMatchObject({ drover: { cause: "suspended", rule: "detector", reason } });
    expect(session.requests).toEqual([]);
    expect(said(await resume(session))).toEqual(["done"]);
  }
});

test("a hook's requests are signed, say whose they are, and hold no secret or reasoning", async () => {
  const session = await sessionWith("hook");
  await session.turn(`use ${githubToken}`);
  expect(hook.requests.map(({ body }) => body.point)).toEqual([...points, "before_model", "after_model"]);
  for (const { headers, text, body } of hook.requests) {
    const signed = `${String(headers["webhook-id"])}.${String(headers["webhook-timestamp"])}.${text}`;
    expect(headers["webhook-signature"]).toBe(`v1,${createHmac("sha256", signingKey).update(signed).digest("base64")}`);
    expect(headers.authorization).toBe("Bearer bearer-for-the-hook");
    expect(body).toMatchObject({
      interceptor: "hook",
      tenant: "default",
      session_id: session.id,
      agent: { name: "test" },
    });
    expect(text).not.toMatch(/ghp_|Hm\.|opaque/);
  }
});

describe("a failure", () => {
  const notRun = (cause: string) => `The call was not run: the interceptor ${cause}.`;

  test.each<[string, Hook["answer"]]>([
    ["it answered 500", (_, response) => void response.writeHead(500).end('{"action":"pass"}')],
    ["it answered 307", (_, response) => void response.writeHead(307, { location: hook.url }).end()],
    ["its answer is not JSON", (_, response) => void response.end("pass")],
    ["its answer is no ruling (action:", () => ({ action: "allow" })],
    ["its answer is no ruling (reason: is required", () => ({ action: "ask" })],
    ["other side closed", (_, response) => void response.destroy()],
  ])("of a hook blocks, and the operator reads why: %s", async (cause, answer) => {
    hook.at("before_tool", answer);
    const session = await sessionWith("hook");
    expect(resultsOf(await session.turn())).toEqual([notRun("hook failed")]);
    await until(() => rig.server.output.includes(`The interceptor hook failed at before_tool: ${cause}`));
    await session.expectUsable();
  });

  test("of a module blocks", async () => {
    const session = await sessionWith("module", "before_tool-throw");
    expect(resultsOf(await session.turn())).toEqual([notRun("module failed")]);
    await session.expectUsable();
  });

  test.each(["hasty_module", "hasty_hook"])("to answer in time blocks: %s", async (name) => {
    hook.answer = () => undefined;
    const session = await sessionWith(name, "before_tool-hang");
    expect(resultsOf(await session.turn())).toEqual([notRun(`${name} took too long`)]);
    await session.expectUsable();
  });

  test("passes or asks, where the operator says so", async () => {
    hook.answer = () => "nonsense";
    expect(resultsOf(await (await sessionWith("patient_hook")).turn())).toEqual(["wolf\n"]);
    const events = await (await sessionWith("wary_hook")).turn();
    expect(events.at(-1).stop_reason.event_ids).toEqual([ofType(events, "agent.tool_use")[0].id]);
  });

  test("is not what an interrupt is: it hangs up on the hook, and nothing passes", async () => {
    let isClosed = false;
    hook.answer = (_, response) => void response.on("close", () => (isClosed = true));
    const session = await sessionWith("patient_hook");
    await session.send(userMessage("go"));
    await until(() => hook.requests.length > 0);
    await session.exchange([{ type: "user.interrupt" }]);
    await until(() => isClosed);
    expect(session.requests).toEqual([]);
    hook.answer = (_, response) => void response.writeHead(204).end();
    await session.expectUsable();
  });
});

describe("a rewrite that could do harm is refused", () => {
  const image = { type: "media", media_type: "image/png", source: { data: "AAAA" } };
  test.each<[string, string, (subject: Json) => unknown]>([
    ["before_model", "messages: none may be added or dropped", (p) => p.messages.pop()],
    ["before_model", "messages[2]: no result may be added or dropped", (p) => p.messages[2].results.pop()],
    ["before_model", "messages[2]: each result must keep its call", (p) => (p.messages[2].results[0].call_id = "x")],
    ["before_model", "messages[1]: only the text of its parts", (p) => p.messages[1].parts.pop()],
    ["before_model", "messages[0]: parts[0].text: must not be blank", (p) => (p.messages[0].parts[0].text = " ")],
    ["before_model", "messages[0]: role: must not change", (p) => (p.messages[0].role = "assistant")],
    ["before_model", "messages[0]: media may be dropped, but not added", (p) => p.messages[0].parts.push(image)],
    ["before_model", "tools[0]: was not offered", (p) => (p.tools[0].name = "a b")],
    ["before_model", "tools[0].input_schema: must not change", (p) => (p.tools[0].input_schema = { oneOf: [] })],
    ["before_model", "tools: must not be empty", (p) => (p.tools = [])],
    ["after_model", "parts: must hold some text or a call", (r) => (r.parts = [{ type: "text", text: " " }])],
    ["after_model", "parts[0].opaque: is not a known field", (r) => (r.parts[0].opaque = {})],
    ["before_tool", "name: must not change", (c) => (c.name = "read")],
    ["after_tool", "result.content[0].text: is required", (c) => (c.result.content = [{ type: "text" }])],
    ["after_tool", "only result may change", (c) => (c.input = {})],
  ])("%s: %s", async (point, problem, spoil) => {
    hook.at(point, ({ subject }) => {
      if (subject.messages?.length !== 1) spoil(subject);
      return { action: "rewrite", subject };
    });
    const session = await sessionWith("hook");
    await session.turn();
    await until(() => rig.server.output.includes(`failed at ${point}: its rewrite is refused (${problem}`));
    expect(JSON.stringify(await session.log())).toContain("the interceptor hook failed");
    hook.reset();
    await session.expectUsable();
  });

  test("user_input: content: must not be empty", async () => {
    hook.at("user_input", () => ({ action: "rewrite", subject: { content: [] } }));
    const session = await sessionWith("hook");
    await expect(session.send(userMessage("go"))).rejects.toThrow("the interceptor hook failed");
    hook.reset();
    await session.expectUsable();
  });
});

test("a rewritten call meets the schema like any other", async () => {
  hook.at("before_tool", ({ subject }) => ({ action: "rewrite", subject: { ...subject, input: { command: 7 } } }));
  expect(resultsOf(await (await sessionWith("hook")).turn())[0]).toMatch(/not run: command:/);
});

test("half a character in a rewrite is mended", async () => {
  hook.at("before_model", ({ subject }) => ({ action: "rewrite", subject: { ...subject, system: "cut \ud83d" } }));
  const session = await sessionWith("hook");
  await session.turn();
  expect(session.requests[0].system).toBe("cut \ufffd");
});

test("a module that changes its subject in place changes nothing", async () => {
  const session = await sessionWith("module", "before_model-scribble");
  await session.turn("a wolf");
  expect(session.requests.map(({ messages }) => messages[0].text)).toEqual(["a wolf", "a wolf"]);
});

test("the example module hides a code name, and asks about a large refund", async () => {
  const refund = (amount: number) => ({ name: "refund", input: { amount } });
  const tools = [toolset, customTool("refund")];
  const session = await rig.session(
    steps({ calls: [refund(5), refund(500)] }),
    choosing({ house_rules: true }, { tools }),
  );
  await session.turn("Refund the buyers of Bluebell.");
  expect(lastSeen(session)).toBe("Refund the buyers of [a project].");
  const [{ parts }] = await session.facts("model.replied");
  expect(parts.map(({ permission, reason }) => [permission, reason])).toEqual([
    ["allow", undefined],
    ["ask", "the refund is over 100"],
  ]);
});
