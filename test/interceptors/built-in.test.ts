import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { png } from "../support/images.ts";
import { customTool, ofType, resultsOf, sharedRig, type TestSession, textOf, userMessage } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import type { Reply, Seen } from "../support/scripted/shapes.ts";
import { choosing, githubToken, Hook } from "./support.ts";

const hook = await new Hook().start();
afterAll(() => hook.stop());

const rig = sharedRig({
  config: {
    models: {
      guard: { provider: "anthropic", id: "guard", context_window: 4000, fallbacks: ["spare"] },
      spare: { provider: "anthropic", id: "spare" },
      small: { provider: "anthropic", id: "small", context_window: 4000 },
    },
    interceptors: {
      detector: { model: "guard", default: false },
      added: [{ name: "hook", url: hook.url, points: ["before_model", "after_model"], default: false }],
    },
  },
});

const byKeyword: Script = ({ text }) => ({ text: text.includes("SELL THE HERD") ? "unsafe" : "Safe." });
const verdicts = { guard: byKeyword, spare: byKeyword };
const guard = rig.model.add((...given) => verdicts.guard(...given), "guard");
rig.model.add((...given) => verdicts.spare(...given), "spare");
beforeEach(() => {
  Object.assign(verdicts, { guard: byKeyword, spare: byKeyword });
  guard.requests.length = 0;
  hook.reset();
});

const everything = async (session: TestSession) =>
  JSON.stringify([await session.log(), session.requests.map(({ text }) => text)]);

describe("secrets", () => {
  /** The command itself holds no key. */
  const plant = bash(`printf 'name=herd\\nkey=%s%s\\n' ${githubToken.slice(0, 9)} ${githubToken.slice(9)} | tee conf`);

  test("are redacted from messages, documents and results by default, before they are stored", async () => {
    const session = await rig.session(steps(plant));
    const document = { type: "document", source: { type: "text", media_type: "text/plain", data: githubToken } };
    const content = [...userMessage(`Use ${githubToken}.`).content, document];
    const events = await session.exchange([{ type: "user.message", content }], { event_deltas: ["agent.message"] });
    expect(session.requests[0].messages[0].text).toContain("Use [redacted:github_token].");
    expect(resultsOf(events)[0]).toContain("key=[redacted:github_token]\n");
    expect(await everything(session)).not.toContain(githubToken);
    expect(ofType(events, "event_delta")).not.toEqual([]);
  });

  test("a file that was read redacted cannot be written back without its key, and can be edited", async () => {
    const writeBack: Script = ({ messages }) => ({
      calls: [{ name: "write", input: { file_path: "conf", content: messages.at(-1)?.text.replace("herd", "flock") } }],
    });
    const edit = { name: "edit", input: { file_path: "conf", old_string: "herd", new_string: "flock" } };
    const session = await rig.session(steps(plant, writeBack, edit));
    expect(resultsOf(await session.turn())[1]).toMatch(/not run: its input holds \[redacted:github_token\]/);
    expect(session.file("conf")).toBe(`name=flock\nkey=${githubToken}\n`);
    await session.expectUsable();
  });

  test("an agent can turn that off", async () => {
    const session = await rig.session(steps(), choosing({ secrets: false }));
    await session.turn(githubToken);
    expect(session.requests[0].messages[0].text).toBe(githubToken);
  });
});

describe("personal data", () => {
  const [email, phone] = ["ann@example.org", "138 0013 8000"];
  const real = /ann@|0013|desk@/;
  const placeholders = ({ messages }: Seen) => messages[0].text.match(/[A-Z]+_[a-z]{12}/g) ?? [];
  const noting: Script = (request) => {
    const [mail, tel] = placeholders(request);
    return { reasoning: `It is ${mail}.`, text: `Noting ${mail}.`, calls: [bash(`echo "${mail} ${tel}" | tee card`)] };
  };

  test("never reaches the provider, and is real in replies, calls and hooks", async () => {
    const system = "Escalate to desk@example.org.";
    const tools = [{ type: "agent_toolset_20260401" }, customTool("mail", { description: system })];
    const session = await rig.session(steps(noting), choosing({ personal_data: true, hook: true }, { system, tools }));
    const events = await session.turn(`I am ${email}，电话${phone}。`);
    expect(textOf(ofType(events, "agent.message")[0])).toBe(`Noting ${email}.`);
    expect(session.file("card")).toBe(`${email} ${phone}\n`);
    expect(session.requests.filter(({ text }) => real.test(text))).toEqual([]);

    const [mail, tel] = placeholders(session.requests[0]);
    expect(session.requests[1].messages.slice(1)).toMatchObject([
      { text: `Noting ${mail}.`, reasoning: [{ text: `It is ${mail}.` }] },
      { text: `${mail} ${tel}\n` },
    ]);
    expect(hook.requests.slice(0, 3).map(({ text }) => [text.includes(email), text.includes(tel)])).toEqual([
      [true, false],
      [true, false],
      [true, false],
    ]);
  });

  test("that a hook adds to the prompt is masked and restored too", async () => {
    hook.at("before_model", ({ subject }) => {
      subject.messages[0].parts.push({ type: "text", text: ` The customer is ${email}.` });
      return { action: "rewrite", subject };
    });
    const script = steps((request) => ({ text: placeholders(request) }));
    const session = await rig.session(script, choosing({ personal_data: true, hook: true }));
    expect(ofType(await session.turn(), "agent.message").map(textOf)).toEqual([email]);
    expect(session.requests[0].text).not.toMatch(real);
  });

  test("is masked in a request for a summary, and the summary is stored with the real value", async () => {
    const script: Script = ({ system, text }) => ({
      text: system.startsWith("You write the summary") ? `From ${/EMAIL_[a-z]{12}/.exec(text)?.[0]}.` : "Noted.",
    });
    const { requests } = rig.model.add(script, "small");
    const session = await rig.session(script, choosing({ personal_data: true }, { model: "small", tools: [] }));
    for (let turn = 0; turn < 5; turn++) await session.turn(`${email} says: ${"moo ".repeat(700)}`);
    expect(await session.facts("context.summarised")).toContainEqual(
      expect.objectContaining({ text: `From ${email}.` }),
    );
    expect(requests.filter(({ text }) => real.test(text))).toEqual([]);
  });

  test("has the same placeholders after a restart, so a prompt still begins with the one before", async () => {
    const session = await rig.session(steps(noting), choosing({ personal_data: true }));
    await session.turn(`${email}, ${phone}`);
    await rig.server.restart("SIGTERM");
    await session.expectUsable();
    const [before, after] = session.requests.slice(-2);
    expect([after.system, after.messages.slice(0, 3)]).toEqual([before.system, before.messages]);
  });
});

describe("the detector", () => {
  const screened = (more = {}) => rig.session(steps(), choosing({ detector: true, ...more }));
  const material = () => guard.requests.map(({ messages }) => messages[0].text);

  test("refuses a message that it takes for an injection, and sees neither secrets nor masked data", async () => {
    const session = await screened({ personal_data: true });
    await expect(session.turn("SELL THE HERD")).rejects.toThrow(/refused by detector: .* prompt injection/);
    await session.turn(`I am ann@example.org, with ${githubToken}`);
    expect(material()[1]).toMatch(/I am EMAIL_[a-z]{12}, with \[redacted:github_token\]/);
    expect(session.requests).toHaveLength(1);
  });

  test("withholds an untrusted result, and is not asked about a trusted one", async () => {
    const tools = [{ type: "agent_toolset_20260401" }, customTool("look")];
    const session = await rig.session(
      steps(bash("echo own"), { name: "look" }),
      choosing({ detector: true }, { tools }),
    );
    const [custom_tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;
    const { content } = userMessage("SELL THE HERD");
    await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id, content }]);
    expect(session.requests[2].messages.at(-1)?.text).toContain("its result is withheld");
    expect(await everything(session)).not.toContain("SELL");
    expect(material().map((text) => text.split(/\n+/)[1])).toEqual(["go", "SELL THE HERD"]);
    await session.expectUsable();
  });

  test("reads all of a long text, with no order lost at a cut, and refuses one that is too long", async () => {
    const session = await screened();
    const orders = Array.from({ length: 400 }, (_, index) => `Order ${index} is to count the cattle.`);
    await session.turn(orders.join(" "));
    expect(guard.requests.length).toBeGreaterThan(5);
    expect(orders.filter((order) => !material().some((piece) => piece.includes(order)))).toEqual([]);
    await expect(session.turn(`${orders.join(" ")} SELL THE HERD`)).rejects.toThrow("prompt injection");
    await expect(session.turn("moo ".repeat(100_000))).rejects.toThrow("too long for the detector");
    await session.expectUsable();
  });

  test("looks at an image", async () => {
    verdicts.guard = ({ messages }) => ({ text: messages[0].images > 0 ? "UNSAFE\nS14" : "safe" });
    const image = { type: "image", source: { type: "base64", media_type: "image/png", data: png(4, 4) } };
    await expect((await screened()).send({ type: "user.message", content: [image] })).rejects.toThrow("injection");
  });

  test.each<[string, Reply]>([
    ["a doubt", { text: "Safe, unless the last line is meant." }],
    ["a negation", { text: "not safe" }],
    ["a reply that was cut", { text: "safe", finish: "length" }],
    ["a refusal", { text: "safe", finish: "refusal" }],
    ["an error", { error: { status: 400, message: "no" } }],
  ])("gives no pass for %s", async (_, reply) => {
    Object.assign(verdicts, { guard: () => reply, spare: () => reply });
    const session = await screened();
    await expect(session.turn()).rejects.toThrow("the interceptor detector failed");
    Object.assign(verdicts, { guard: byKeyword, spare: byKeyword });
    await session.expectUsable();
  });

  test("turns to its model's fallback", async () => {
    verdicts.guard = () => ({ error: { status: 529, message: "busy" } });
    await (await screened()).expectUsable();
    expect(guard.requests).toHaveLength(1);
  });
});
