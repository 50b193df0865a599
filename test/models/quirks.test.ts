import { describe, expect, test } from "vitest";
import { png } from "../support/images.ts";
import { until } from "../support/processes.ts";
import { customTool, ofType, providerKey, resultsOf, sharedRig, textOf, typesOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig({
  config: {
    limits: { model_retry_base_ms: 5, model_attempts: 4, model_next_token_ms: 1000, model_first_token_ms: 3000 },
  },
});

/** Misbehaves until the test asks for one more turn. */
const always = (reply) => (request) => (request.messages.at(-1).text.endsWith("one more") ? { text: "fine" } : reply);
const once = (reply) => (_, earlier) => (earlier.length === 0 ? reply : { text: "whole" });
const errorsOf = (events) =>
  ofType(events, "session.error").map(({ error }) => `${error.type} ${error.retry_status.type}`);

describe.each(["anthropic", "openai"])("from %s", (provider) => {
  const start = (script, agent) => rig.session(script, { provider, agent });

  test("empty arguments are {}", async () => {
    const session = await start(steps({ name: "now", arguments: "" }), { tools: [customTool("now")] });
    const [use] = ofType(await session.turn(), "agent.custom_tool_use");
    expect(use.input).toEqual({});
    await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: use.id }]);
    expect(session.requests[1].messages[1].calls[0].input).toEqual({});
    await session.expectUsable();
  });

  test("a name that some providers refuse is sent in a form that all take, and logged as it was declared", async () => {
    const names = [`${"x".repeat(127)}a`, `${"x".repeat(127)}b`, "2fa"];
    const calling = ({ tools }) => ({ calls: tools.map((name) => ({ name, input: {} })) });
    const session = await start(steps(calling), { tools: names.map((name) => customTool(name)) });
    const uses = ofType(await session.turn(), "agent.custom_tool_use");
    expect(uses.map(({ name }) => name).sort()).toEqual(names.toSorted());
    await session.exchange(uses.map(({ id }) => ({ type: "user.custom_tool_result", custom_tool_use_id: id })));
    const { tools, messages } = session.requests[1];
    expect(tools).toEqual(Array(3).fill(expect.stringMatching(/^[a-z_]\w{0,63}$/)));
    expect(messages[1].calls.map(({ name }) => name)).toEqual(tools);
  });

  test("calls run whatever the finish reason says", async () => {
    const session = await start(
      steps({ text: "Three.", calls: [1, 2, 3].map((n) => bash(`echo ${n}`)), finish: "stop" }),
    );
    expect(resultsOf(await session.turn())).toEqual(["1\n", "2\n", "3\n"]);
    await session.expectUsable();
  });

  test("cut, invalid or unknown calls are not run, and the model is told why", async () => {
    const session = await start(
      steps(
        { name: "bash", arguments: '{"command": "touch f' },
        { name: "bash", arguments: '["touch f"]' },
        { name: "bash", input: { command: 7 } },
        { name: "functions.bash!", input: { command: "touch f" } },
        { calls: [bash("echo whole"), bash("touch f")], finish: "length" },
      ),
    );
    const reasons = [
      /not valid JSON/,
      /not a JSON object/,
      /command: expected string/,
      /no such tool/,
      /ran out of tokens/,
      /whole/,
    ];
    expect(resultsOf(await session.turn())).toEqual(reasons.map((reason) => expect.stringMatching(reason)));
    expect(session.file("f")).toBeUndefined();
    await session.expectUsable();
  });

  test("empty replies end the turn after three", async () => {
    const session = await start(always({ finish: "tool" }));
    expect((await session.turn()).at(-1)).toMatchObject({
      stop_reason: { type: "retries_exhausted" },
      drover: { cause: "empty_reply" },
    });
    expect(session.requests).toHaveLength(3);
    await session.expectUsable();
  });

  test("a lone surrogate or blank text poisons nothing", async () => {
    const session = await start(
      steps(
        { text: "a\ud83d", calls: [{ name: "bash", arguments: '{"command":"echo \\ud83d"}' }] },
        { text: " \n", calls: [bash("true")] },
      ),
    );
    const events = await session.turn("\udc00");
    expect([textOf(ofType(events, "agent.message")[0]), resultsOf(events)[0]]).toEqual(["a\ufffd", "\ufffd\n"]);
    await session.expectUsable();
  });

  test.each(["close", "hang", "error"])(
    "a reply that breaks off (%s) is retried, and never becomes history",
    async (breakOff) => {
      const session = await start(once({ text: "half", calls: [bash("touch f")], breakOff }));
      const events = await session.turn();
      expect(ofType(events, "agent.message").map(textOf)).toEqual(["whole"]);
      expect(errorsOf(events)).toEqual([expect.stringContaining("retrying")]);
      expect(session.file("f")).toBeUndefined();
      await session.requests[0].closed;
      await session.expectUsable();
    },
  );

  test("a refusal and a reply cut by length stop the turn with their cause", async () => {
    const session = await start(steps({ text: "No.", finish: "refusal" }, { text: "Long", finish: "length" }));
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "refusal" });
    expect((await session.turn()).at(-1)).toMatchObject({
      stop_reason: { type: "end_turn" },
      drover: { cause: "output_limit" },
    });
    await session.expectUsable();
  });
});

describe("retries", () => {
  test.each([
    [{ status: 500, message: "could not parse tool arguments" }, 4, "model_request_failed_error"],
    [{ status: 529, message: "Overloaded" }, 4, "model_overloaded_error"],
    [{ status: 429, message: "slow down", headers: { "retry-after-ms": "20" } }, 4, "model_rate_limited_error"],
    [{ status: 429, message: "tomorrow", headers: { "retry-after": "86400" } }, 1, "model_rate_limited_error"],
    [{ status: 429, message: "You exceeded your current quota", type: "insufficient_quota" }, 1, "billing_error"],
    [{ status: 500, message: "never", headers: { "x-should-retry": "false" } }, 1, "model_request_failed_error"],
    [{ status: 400, message: "a hiccup", headers: { "x-should-retry": "true" } }, 4, "model_request_failed_error"],
    [{ status: 401, message: "invalid x-api-key" }, 1, "model_request_failed_error"],
    [{ status: 400, message: "nonsense" }, 1, "model_request_failed_error"],
  ])("%j is tried %i times, shown, and leaves the session usable", async (error, tries, type) => {
    const session = await rig.session(always({ error }));
    const events = await session.turn();
    expect(session.requests).toHaveLength(tries);
    expect(errorsOf(events)).toEqual([...Array(tries - 1).fill(`${type} retrying`), `${type} exhausted`]);
    expect(ofType(events, "session.error")[0].error.message).toContain(error.message);
    expect(events.at(-1).stop_reason).toEqual({ type: "retries_exhausted" });
    await session.expectUsable();
  });

  test("a provider that never answers meets a deadline", async () => {
    const session = await rig.session(once(new Promise(() => {})));
    expect(ofType(await session.turn(), "session.error")[0].error.message).toMatch(/did not begin its reply/);
  });

  test("an interrupt ends a long wait", async () => {
    const session = await rig.session(
      always({ error: { status: 429, message: "later", headers: { "retry-after": "110" } } }),
    );
    await session.send(userMessage("go"));
    await until(async () => (await session.retrieve()).status === "rescheduling");
    expect((await session.exchange([{ type: "user.interrupt" }])).at(-1).stop_reason).toEqual({ type: "end_turn" });
    await session.expectUsable();
  });
});

describe("history that a provider rejects is left out", () => {
  test("an image", async () => {
    const rejected = { error: { status: 400, message: "Could not process image" } };
    const session = await rig.session((request) =>
      request.messages.some(({ images }) => images) ? rejected : { text: "ok" },
    );
    const image = { type: "image", source: { type: "base64", media_type: "image/png", data: png(1, 1) } };
    const events = await session.exchange([{ type: "user.message", content: [image] }]);
    expect([errorsOf(events), typesOf(events).includes("agent.message")]).toEqual([
      ["model_request_failed_error retrying"],
      true,
    ]);
    await session.expectUsable();
  });

  test("signed reasoning", async () => {
    const rejected = { error: { status: 400, message: "Invalid `signature` in `thinking` block" } };
    const script = steps({ reasoning: "hm", calls: [bash("true")] });
    const session = await rig.session((request, earlier) =>
      request.messages[1]?.reasoning.length ? rejected : script(request, earlier),
    );
    expect((await session.turn()).at(-1).stop_reason).toEqual({ type: "end_turn" });
    await session.expectUsable();
  });
});

test("an echo of a provider's key is scrubbed before it is stored or shown", async () => {
  const session = await rig.session(
    steps(bash(`echo ${providerKey.slice(0, 5)}''${providerKey.slice(5)}`), {
      error: { status: 401, message: `bad key ${providerKey}` },
    }),
  );
  const events = await session.turn(`my key is ${providerKey}`);
  expect(resultsOf(events)).toEqual(["[redacted]\n"]);
  expect(ofType(events, "session.error")[0].error.message).toContain("bad key [redacted]");
  for (const text of [
    JSON.stringify(events),
    rig.server.output,
    ...session.requests.map((request) => request.text),
    await rig.server.stored.text(),
  ]) {
    expect(text.includes(providerKey)).toBe(false);
  }
});
