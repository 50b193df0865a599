import { describe, expect, test } from "vitest";
import { onCluster } from "../support/cluster.ts";
import { png } from "../support/images.ts";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import { ofType, providerKey, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const claude = (id, more = {}) => ({ provider: "anthropic", id, ...more });
const rig = sharedRig((url) => {
  const chat = (id, more = {}) => ({ provider: "openai-compatible", id, base_url: `${url}/v1`, ...more });
  const models = {
    ...Object.fromEntries(["spare", "gold", "plain", "eyes"].map((id) => [id, claude(id)])),
    signer: claude("signer", { fallbacks: ["other"] }),
    other: { provider: "gemini", id: "gemini-3-other" },
    ...Object.fromEntries(
      ["flaky", "down", "later", "broke"].map((id) => [
        id,
        claude(id, { fallbacks: ["spare"], breaker: { failures: 3, cooldown_ms: id === "down" ? 2000 : 60_000 } }),
      ]),
    ),
    slow: claude("slow", { first_token_ms: 200, fallbacks: ["spare"] }),
    wide: claude("wide", { fallbacks: ["small"] }),
    small: claude("small", { context_window: 2000 }),
    narrow: claude("narrow", { max_concurrency: 2 }),
    rationed: claude("rationed", { requests_per_minute: 2, fallbacks: ["spare"] }),
    blind: chat("blind", { vision: false }),
    extra: claude("extra", { headers: { "x-team": "herd" }, body: { temperature: 0.2 } }),
    ...Object.fromEntries(["deepseek", "qwen", "vllm"].map((profile) => [profile, chat(profile, { profile })])),
    ollama: { provider: "ollama", id: "ollama", base_url: url },
    azure: { provider: "azure", id: "gpt-5", base_url: url, api_key_env: "ANTHROPIC_API_KEY" },
    bedrock: {
      provider: "bedrock",
      id: "us.anthropic.claude-sonnet-4-6",
      base_url: url,
      region: "eu-west-1",
      body: { top_k: 5 },
    },
  };
  const routes = { tiered: [{ when: { metadata: { tier: "gold" } }, to: "gold" }, { among: { plain: 1 } }] };
  return {
    config: { models, routes, vision_model: "eyes" },
    env: { AWS_ACCESS_KEY_ID: "AKIDTEST", AWS_SECRET_ACCESS_KEY: "aws-canary-secret" },
  };
});

const work = (count) => steps(...Array.from({ length: count }, (_, n) => bash(`echo ${n}`)));
const using = (model, more = {}) => rig.session(steps(), { agent: { model }, ...more });
const outage = { error: { status: 500, message: "down" } };

async function expectUnnoticed(session) {
  const events = await session.turn();
  expect([
    events.at(-1).stop_reason.type,
    ofType(events, "session.error"),
    ofType(events, "session.status_rescheduled"),
  ]).toEqual(["end_turn", [], []]);
}

describe("failing over", () => {
  test("in mid-turn gives the next provider none of the first one's signed data, and the log says why", async () => {
    rig.model.add(
      steps({ reasoning: "private", calls: [bash("echo 1")] }, { error: { status: 429, message: "slow down" } }),
      "signer",
    );
    const other = rig.model.add(steps(), "gemini-3-other");
    const session = await using("signer");
    await expectUnnoticed(session);
    expect(other.requests[0].messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
    expect(other.requests[0].text).not.toMatch(/private|c2lnbmVk/);
    expect((await session.facts("model.requested")).at(-1)).toMatchObject({
      endpoint: "other:gemini/gemini-3-other",
      why: ["fallback of signer", "signer failed"],
    });
    await session.expectUsable();
  });

  test("to a model with too small a window is passed over, and the first is tried again", async () => {
    rig.model.add((_, earlier) => (earlier.length === 0 ? outage : { text: "ok" }), "wide");
    const small = rig.model.add(steps(), "small");
    expect((await (await using("wide")).turn("word ".repeat(5000))).at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(small.requests).toEqual([]);
  });

  test("hides an endpoint that fails every other request", async () => {
    const script = work(10);
    rig.model.add((request, earlier) => (earlier.length % 2 ? outage : script(request, earlier)), "flaky");
    const spare = rig.model.add(script, "spare");
    await expectUnnoticed(await using("flaky"));
    expect(spare.requests).toHaveLength(5);
  });

  test("opens the breaker of one that is down, and goes back to it once it has recovered", async () => {
    let isDown = true;
    const down = rig.model.add(() => (isDown ? outage : { text: "back" }), "down");
    rig.model.add(work(6), "spare");
    const session = await using("down");
    await expectUnnoticed(session);
    const requested = await session.facts("model.requested");
    expect(requested.slice(0, 7).map(({ model }) => model)).toEqual([
      "down",
      "spare",
      "down",
      "spare",
      "down",
      "spare",
      "spare",
    ]);
    expect(requested[6].why).toContain("down is unhealthy");
    isDown = false;
    const before = down.requests.length;
    await until(async () => (await session.turn()) && down.requests.length > before);
    await session.turn();
    expect(down.requests).toHaveLength(before + 2);
  });

  test.each([
    ["later", { error: { status: 429, message: "tomorrow", headers: { "retry-after": "86400" } } }],
    ["broke", { error: { status: 429, message: "no credit", type: "insufficient_quota" } }],
    ["slow", new Promise(() => {})],
  ])("happens at once for the model %s", async (model, reply) => {
    const { requests } = rig.model.add(() => reply, model);
    rig.model.add(steps(), "spare");
    await expectUnnoticed(await using(model));
    expect(requests).toHaveLength(1);
  });
});

describe("an endpoint's own limits", () => {
  test("hold its requests to a number at once", async () => {
    let [now, most] = [0, 0];
    rig.model.add(async () => {
      most = Math.max(most, ++now);
      await until(() => most >= 2);
      await new Promise((resolve) => setTimeout(resolve, 150));
      now--;
      return { text: "ok" };
    }, "narrow");
    await Promise.all((await Promise.all(Array.from({ length: 6 }, () => using("narrow")))).map(expectUnnoticed));
    expect(most).toBe(2);
  });

  test("send what is over its rate to its fallback", async () => {
    const { requests } = rig.model.add(work(4), "rationed");
    rig.model.add(work(4), "spare");
    await expectUnnoticed(await using("rationed"));
    expect(requests).toHaveLength(2);
  });
});

test("a route chooses by the session's metadata", async () => {
  const [gold, plain] = ["gold", "plain"].map((id) => rig.model.add(steps(), id));
  const session = await using("tiered", { session: { metadata: { tier: "gold" } } });
  await session.turn();
  await (await using("tiered")).turn();
  expect([gold.requests.length, plain.requests.length]).toEqual([1, 1]);
  expect((await session.facts("model.requested"))[0].why).toEqual(["rule 1 of tiered", "directed"]);
});

test("images go to the vision model, and failing that the blind one gets their paths", async () => {
  const blind = rig.model.add(steps(), "blind");
  const eyes = rig.model.add((_, earlier) => (earlier.length === 0 ? { text: "I see." } : outage), "eyes");
  const session = await using("blind");
  await session.turn();
  await session.exchange([
    {
      type: "user.message",
      content: [{ type: "image", source: { type: "base64", media_type: "image/png", data: png(2, 2) } }],
    },
  ]);
  await session.expectUsable();
  expect([blind.requests.length, eyes.requests[0].messages.at(-1).images]).toEqual([2, 1]);
  expect(blind.requests[1].messages[2]).toMatchObject({
    images: 0,
    text: expect.stringContaining("/mnt/session/context/media/"),
  });
});

describe("each kind of server gets what it needs", () => {
  async function secondRequest(model, id = model) {
    const { requests } = rig.model.add(steps(bash("echo 0"), { reasoning: "hm", calls: [bash("echo 1")] }), id);
    await expectUnnoticed(await using({ id: model, effort: "max" }));
    return requests[2];
  }
  const replies = ({ body }) => body.messages.filter(({ role }) => role === "assistant");

  test("extra headers and body fields", async () => {
    expect(await secondRequest("extra")).toMatchObject({ headers: { "x-team": "herd" }, body: { temperature: 0.2 } });
  });

  test("DeepSeek, Qwen, vLLM and Ollama", async () => {
    expect(replies(await secondRequest("deepseek")).map((reply) => reply.reasoning_content)).toEqual(["", "hm"]);
    const { body: qwen } = await secondRequest("qwen");
    expect([qwen.enable_thinking, qwen.parallel_tool_calls, qwen.reasoning_effort]).toEqual([true, true, undefined]);
    expect(replies(await secondRequest("vllm"))[1]).toMatchObject({ reasoning: "hm", reasoning_content: "hm" });
    const ollama = await secondRequest("ollama");
    expect([replies(ollama)[1].reasoning, ollama.body.reasoning_effort]).toEqual(["hm", "high"]);
  });

  test("Azure", async () => {
    expect(await secondRequest("azure", "gpt-5")).toMatchObject({
      wire: "responses",
      headers: { "api-key": providerKey },
      body: { prompt_cache_key: expect.any(String) },
    });
  });

  test("Bedrock", async () => {
    const request = await secondRequest("bedrock", "us.anthropic.claude-sonnet-4-6");
    const [, keyId] =
      /^AWS4-HMAC-SHA256 Credential=(\w+)\/\d+\/eu-west-1\/bedrock\//.exec(request.headers.authorization) ?? [];
    // A cluster's AWS keys are those of its blobs.
    expect(keyId).toBe(onCluster ? "drover" : "AKIDTEST");
    expect([request.body.additionalModelRequestFields.top_k, request.messages[3].reasoning.length]).toEqual([5, 1]);
    expect(request.body.messages.at(-1).content.at(-1)).toEqual({ cachePoint: { type: "default" } });
  });
});

test("doctor --model makes a round trip with a tool call to each model behind a name", async () => {
  rig.model.add(
    steps({ name: "get_code", input: { door: "front" } }, (request) => ({
      text: `It is ${request.messages.at(-1).text}.`,
    })),
    "gold",
  );
  rig.model.add(steps({ text: "I have no tools." }), "plain");
  rig.model.add(() => ({ error: { status: 401, message: `bad key ${providerKey}` } }), "eyes");
  const { home, setup } = rig.server;
  const { code, stdout } = await launch(process.execPath, [droverBin, "doctor", "--model", "tiered"], {
    cwd: home,
    env: cleanEnv(home, setup.env),
  }).ended;
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /ok +Model gold: called a tool and used its result.*\nFAIL +Model plain: it answered without calling.*\nFAIL +Model eyes: .*bad key \[redacted\]/,
  );
});
