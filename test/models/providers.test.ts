import { describe, expect, test } from "vitest";
import { png } from "../support/images.ts";
import { tlsServer, tunnelProxy } from "../support/network.ts";
import { ofType, providerKey, Rig, resultsOf, textOf, typesOf, unfenced, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const image = { type: "image", source: { type: "base64", media_type: "image/png", data: png(2, 2) } };
const vendors = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"];
const noBaseUrls = { ANTHROPIC_BASE_URL: undefined, OPENAI_BASE_URL: undefined, GOOGLE_GEMINI_BASE_URL: undefined };

describe("each provider, through HTTPS_PROXY and an extra CA", () => {
  test.each([
    ["claude-sonnet-4-6", "anthropic", "api.anthropic.com:443", "x-api-key"],
    ["gpt-5", "responses", "api.openai.com:443", "authorization"],
    ["gemini-3-flash-preview", "gemini", "generativelanguage.googleapis.com:443", "x-goog-api-key"],
    ["gemini-2.5-pro", "gemini", "generativelanguage.googleapis.com:443", "x-goog-api-key"],
    ["own", "chat", "models.example:443", "authorization"],
  ])("%s streams text, reasoning, calls, images and usage", async (model, wire, host, keyHeader) => {
    await using rig = new Rig();
    using vendor = await tlsServer(rig.model.handle, [...vendors, "models.example"]);
    using proxy = await tunnelProxy(vendor.port);
    const keys = { OPENAI_API_KEY: providerKey, GEMINI_API_KEY: providerKey, OWN_KEY: providerKey };
    await rig.start({
      env: { ...noBaseUrls, ...keys, HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: vendor.cert },
      config: {
        models: {
          own: {
            provider: "openai-compatible",
            id: "own",
            base_url: "https://models.example/v1",
            api_key_env: "OWN_KEY",
          },
        },
      },
    });
    const usage = { input: 100, output: 7, cached: 60 };
    const calls = [
      bash(`base64 -d <<< ${png(3, 3)} > p.png; echo made`),
      { name: "read", input: { file_path: "p.png" } },
    ];
    const { requests } = rig.model.add(
      steps({ reasoning: "hm", text: ["Let me ", "see."], calls, usage }, { text: "Seen.", usage }),
      model,
    );
    const session = await rig.session(steps(), {
      agent: { model: { id: model, effort: "high" }, system: "Be brief." },
    });

    const message = { type: "user.message", content: [{ type: "text", text: "look" }, image] };
    const events = await session.exchange([message], { event_deltas: ["agent.message"] });
    expect(ofType(events, "agent.message").map(textOf)).toEqual(["Let me see.", "Seen."]);
    expect(ofType(events, "event_delta")).toHaveLength(3);
    expect(typesOf(events)).toContain("agent.thinking");
    expect(ofType(events, "session.usage")[0].usage).toMatchObject({
      input_tokens: 80,
      cache_read_input_tokens: 120,
      output_tokens: 14,
    });
    expect(requests[0]).toMatchObject({
      wire,
      system: "Be brief.",
      tools: ["bash", "read", "write", "edit", "glob", "grep", "web_fetch"],
    });
    expect(requests[0].text).toMatch(/"(effort|reasoning_effort|thinkingLevel)":"high"|"thinkingBudget"/);
    expect(requests[0].headers[keyHeader]).toContain(providerKey);
    expect(new Set(proxy.asked)).toEqual(new Set([host]));

    // The history is rebuilt from the log alone.
    await rig.server.restart();
    await session.expectUsable();
    const [asked, reply, ...results] = requests.at(-1).messages;
    expect([asked.images, reply.reasoning.length, unfenced(results[0].text)]).toEqual([1, 1, "made"]);
    expect(results.some((result) => result.images > 0)).toBe(true);
  });

  test("NO_PROXY goes direct, and an unknown CA is a clear error", async () => {
    await using rig = new Rig();
    using vendor = await tlsServer(rig.model.handle, ["localhost"]);
    using proxy = await tunnelProxy(vendor.port);
    await rig.start({
      env: { ANTHROPIC_BASE_URL: `https://127.0.0.1:${vendor.port}`, HTTPS_PROXY: proxy.url, NO_PROXY: "127.0.0.1" },
    });
    const session = await rig.session(steps());
    expect(ofType(await session.turn(), "session.error").at(-1).error.message).toMatch(/self-signed certificate/);
    rig.server.setup.env.NODE_EXTRA_CA_CERTS = vendor.cert;
    await rig.server.restart("SIGTERM");
    await session.expectUsable();
    expect(proxy.asked).toEqual([]);
  });
});

test("a session that moves to another endpoint brings legal ids and none of the first one's reasoning", async () => {
  const main = (provider, id, base_url) => ({ models: { main: { provider, id, base_url } } });
  await using rig = await new Rig().start((url) => ({ config: main("openai-compatible", "a", `${url}/v1`) }));
  const call = (n, id) => ({ ...bash(`echo ${n} >> n`), id });
  const odd = "functions.bash:0";
  rig.model.add(steps({ reasoning: "private", calls: [call(1, odd), call(2, odd)] }, call(3, odd), call(4, null)), "a");
  const strict = rig.model.add(steps(), "b");
  const session = await rig.session(steps(), { agent: { model: "main" } });
  expect(resultsOf(await session.turn())).toHaveLength(4);
  expect(session.file("n")).toBe("1\n2\n3\n4\n");

  rig.server.setup.config = main("anthropic", "b", rig.model.url);
  await rig.server.restart();
  await session.expectUsable();
  expect(strict.requests[0].messages.flatMap((message) => message.calls)).toHaveLength(4);
  expect(strict.requests[0].text).not.toContain("private");
});

describe("a model that cannot be reached says what to set", () => {
  const complaint = async (rig, model) => {
    const session = await rig.session(steps(), { agent: { model } });
    const errors = ofType(await session.exchange([userMessage("go")]), "session.error");
    expect(errors).toHaveLength(1);
    return errors[0].error.message;
  };

  test("with no provider and no model to download", async () => {
    await using rig = await new Rig().start({ env: { ...noBaseUrls, ANTHROPIC_API_KEY: undefined } });
    await expect
      .poll(() => rig.server.output, { timeout: 90_000 })
      .toMatch(/No model provider is configured[\s\S]*with ANTHROPIC_API_KEY.*DROVER_LOCAL_MODEL/);
    expect(await complaint(rig, "default")).toMatch(/with ANTHROPIC_API_KEY.*DROVER_LOCAL_MODEL/);
    expect(await complaint(rig, "claude-sonnet-4-6")).toMatch(/set ANTHROPIC_API_KEY/);
  });

  test("with a base URL that points at this very server", async () => {
    await using rig = await new Rig().start();
    Object.assign(rig.server.setup.env, {
      ANTHROPIC_BASE_URL: rig.server.url,
      OPENAI_BASE_URL: `${rig.server.url}/v1`,
    });
    await rig.server.restart("SIGTERM");
    for (const model of ["default", "openai/x"])
      expect(await complaint(rig, model)).toMatch(/points at this very Drover server/);
  });
});
