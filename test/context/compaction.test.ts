import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fold } from "../../src/session/evolve.ts";
import { png } from "../support/images.ts";
import { customTool, ofType, resultsOf, sharedRig, textOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { isSummary, overflow, printing, windowed } from "./support.ts";

const windows = [2500, 3000, 4000, 6000, 9000];
const rig = sharedRig({
  config: {
    models: Object.fromEntries(
      [...windows, 1000, 1500].map((size) => [
        `w${size}`,
        { provider: "anthropic", id: `w${size}`, context_window: size },
      ]),
    ),
  },
});

const target = (context_tokens, more = {}) => ({ agent: { drover: { context_tokens, ...more } } });
const compactions = (events) => ofType(events, "agent.thread_context_compacted").map((event) => event.drover.by);
const unmarked = (value) => JSON.stringify(value, (key, item) => (key === "cache_control" ? undefined : item));

async function withWindow(size, script, agent = {}) {
  const { requests } = rig.model.add(script, `w${size}`);
  const session = await rig.session(steps(), { agent: { model: `w${size}`, ...agent } });
  return Object.assign(session, { requests });
}

describe("a long turn", () => {
  test.each(windows)(
    "in a window of %i is cut only between rounds, and keeps its request word for word",
    async (size) => {
      const script = windowed(size, (step) =>
        step < 30
          ? { text: "Thinking aloud. ".repeat(40), calls: [printing(step, (step * 977) % 5000), bash(`echo ${step}`)] }
          : undefined,
      );
      const session = await withWindow(size, script, { system: "The rules." });
      const events = await session.turn("Do THIS, exactly.");

      expect(events.at(-1).stop_reason).toEqual({ type: "end_turn" });
      expect(new Set(compactions(events))).toEqual(new Set(["masking", "summary"]));
      expect(Math.max(...session.requests.map(({ tokens }) => tokens))).toBeLessThanOrEqual(size);
      for (const request of session.requests.filter((each) => !isSummary(each))) {
        expect([request.system, request.messages[0].text]).toEqual([
          "The rules.",
          expect.stringContaining("Do THIS, exactly."),
        ]);
      }
      await session.expectUsable();
    },
  );

  test("masks in batches, and summarises with the cheaper model only when masking is not enough", async () => {
    const cheap = rig.model.add(() => ({ text: "## Goal\nThe gist." }));
    const session = await rig.session(
      windowed(Infinity, (step) => (step < 110 ? printing(step, 2000) : undefined)),
      target(8000, { summary_model: `anthropic/${cheap.id}` }),
    );
    const kinds = compactions(await session.turn());

    expect(kinds.slice(0, 3)).toEqual(["masking", "masking", "masking"]);
    expect(kinds.length).toBeLessThan(110 / 4);
    expect([session.requests.some(isSummary), cheap.requests.length > 0, cheap.requests.every(isSummary)]).toEqual([
      false,
      true,
      true,
    ]);
    expect(cheap.requests[0].system).toMatch(/## Goal\n## Decisions\n## Files\n## Open work/);
    expect(session.requests.at(-1).messages[0].text).toContain("The gist.");

    const log = await session.log();
    const [snapshot] = await rig.server.stored.query("select body from snapshots where session_id = ?", session.id);
    const { state } = JSON.parse(snapshot.body);
    expect(state, "a snapshot is only the fold").toEqual(JSON.parse(JSON.stringify(fold(log.slice(0, state.seq)))));
    await rig.server.restart();
    await session.expectUsable();
    expect(session.requests.at(-1).messages[0].text).toContain("The gist.");
  });
});

describe("paging back in", () => {
  test("the transcript, masked results and old images are read-only files at the paths that the context gives", async () => {
    const picture = png(40, 40);
    const script = windowed(Infinity, (step, request) => {
      if (step === 0)
        return bash(`echo "the code is $((6 * 7))"; yes | head -c 2000; base64 -d <<< ${picture} > p.png`);
      if (step === 1) return { name: "read", input: { file_path: "p.png" } };
      if (step < 10) return printing(step, 3000);
      const [first, second] = [...request.text.matchAll(/\/mnt\/session\/context\/results\/\d+\.txt/g)].map(
        ([path]) => path,
      );
      const commands = [
        `head -1 ${first}`,
        "grep -rh 'code is 4' /mnt/session/context/transcript",
        `cd /mnt/session/context; base64 -w0 $(grep -o 'media/[^]]*' ${second})`,
        `touch ${first}`,
      ];
      return commands[step - 10] && bash(commands[step - 10]);
    });
    const session = await rig.session(script, target(6000));
    expect(resultsOf(await session.turn()).slice(10)).toEqual([
      "the code is 42\n",
      "the code is 42\n",
      picture,
      expect.stringContaining("Read-only file system"),
    ]);
    expect(session.requests[10].text).not.toContain("code is 42");
  });

  test("a result larger than the room is cut, and its whole is a file", async () => {
    const script = windowed(
      4000,
      (step, request) =>
        [bash("seq 5000"), bash(`wc -l < ${/\/mnt\S+txt/.exec(request.messages.at(-1).text)?.[0]}`)][step],
    );
    const session = await withWindow(4000, script);
    expect(resultsOf(await session.turn())[1]).toBe("5000\n");
    expect(session.requests[1].messages.at(-1).text).toMatch(/^1\n2\n[\s\S]*\[Left out\.[\s\S]*4999\n5000\n$/);
    await session.expectUsable();
  });

  test("deleting a session leaves none of its pages, and no snapshot", async () => {
    const session = await rig.session(
      windowed(Infinity, (step) => (step < 110 ? printing(step, 2000) : undefined)),
      target(6000),
    );
    await session.turn();
    const left = async () => [
      existsSync(join(session.folder, "volume/files/mnt/session/context/results")),
      (await rig.server.stored.query("select 1 from snapshots where session_id = ?", session.id)).length,
    ];
    expect(await left()).toEqual([true, 1]);
    await rig.client.beta.sessions.delete(session.id);
    await expect.poll(left, { timeout: 20_000 }).toEqual([false, 0]);
  });

  test("an agent with no sandbox gets a recall tool, which searches and slices", async () => {
    const script = windowed(Infinity, (_, request) => {
      const last = request.messages.at(-1).text;
      if (last.endsWith("What was it?")) return { name: "recall", input: { query: "PASSWORD swordfish" } };
      const [, position] = /^## (\d+): user\n.*swordfish/.exec(last) ?? [];
      return position && request.messages.at(-2).calls[0].input.query
        ? { name: "recall", input: { from: Number(position), to: Number(position) } }
        : { text: "Noted." };
    });
    const session = await rig.session(script, { agent: { tools: [], drover: { context_tokens: 2000 } } });
    await session.turn(`The password is swordfish. ${"Chatter. ".repeat(300)}`);
    expect(session.requests[0].tools).toEqual([]);
    for (const n of [1, 2, 3]) await session.turn(`Turn ${n}. ${"More chatter. ".repeat(200)}`);
    expect(session.requests.at(-1).text).not.toContain("swordfish");

    const [found, slice] = resultsOf(await session.turn("What was it?"));
    expect(found).toMatch(/^## 3: user\nThe password is swordfish/);
    expect(slice).toMatch(/swordfish[\s\S]*Go on with from=3 and offset=\d+/);
  });

  test("a large image and twenty small ones never make a request with over twenty", async () => {
    const session = await rig.session(
      steps(...Array.from({ length: 24 }, (_, n) => ({ name: "look", input: { n } }))),
      { agent: { tools: [customTool("look")] } },
    );
    let events = await session.turn();
    for (let n = 0; n < 24; n++) {
      const content = [
        {
          type: "image",
          source: { type: "base64", media_type: "image/png", data: n === 0 ? png(2100, 2100) : png(n, n) },
        },
      ];
      events = await session.exchange([
        { type: "user.custom_tool_result", custom_tool_use_id: events.at(-1).stop_reason.event_ids[0], content },
      ]);
    }
    const counts = session.requests.map(({ messages }) => messages.reduce((total, { images }) => total + images, 0));
    expect([Math.max(...counts), counts.slice(-4)]).toEqual([20, [11, 12, 13, 14]]);
    await session.expectUsable();
  });
});

describe("when it will not fit", () => {
  test("a provider's overflow compacts as a full window does, and is remembered", async () => {
    const session = await rig.session(windowed(5000, (step) => (step < 30 ? printing(step, 2000) : undefined)));
    const events = await session.turn();
    expect(events.at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(session.requests.filter(({ tokens }) => tokens > 5000)).toHaveLength(1);
    expect((await session.facts("context.masked"))[0].cause).toBe("overflow");
  });

  test("endless overflows end the turn with a typed error, after a few tries", async () => {
    let broken = false;
    const script = windowed(Infinity, (step) => (step < 8 ? printing(step, 3000) : undefined));
    const session = await rig.session((request) => (broken ? overflow : script(request)));
    await session.turn();
    const before = session.requests.length;
    broken = true;
    expect((await session.turn("again")).at(-1)).toMatchObject({
      stop_reason: { type: "retries_exhausted" },
      drover: { cause: "context_overflow" },
    });
    expect(session.requests.length - before).toBeLessThan(12);
    broken = false;
    await session.expectUsable();
  });

  test("a message larger than the window ends its turn unsent, and the next is answered", async () => {
    const session = await withWindow(
      3000,
      windowed(3000, () => undefined),
    );
    const events = await session.turn("word ".repeat(10_000));
    expect(ofType(events, "session.error")[0].error).toMatchObject({
      message: expect.stringContaining("cannot be made to fit"),
      drover: { cause: "context_overflow" },
    });
    expect(session.requests).toEqual([]);
    await session.expectUsable();
    expect(session.requests.every(({ tokens }) => tokens <= 3000)).toBe(true);
    await session.expectUsable();
  });

  test("a system message larger than the window goes with its turn", async () => {
    const session = await withWindow(
      3000,
      windowed(3000, () => undefined),
    );
    const note = { type: "system.message", content: [{ type: "text", text: "rule ".repeat(6000) }] };
    expect((await session.exchange([userMessage("go"), note])).at(-1).drover).toEqual({ cause: "context_overflow" });
    await session.expectUsable();
  });

  test("under a large system prompt the model still sees part of a new result", async () => {
    const session = await withWindow(
      9000,
      windowed(9000, (step) => (step < 3 ? printing(step, 9000) : undefined)),
      { system: "rule ".repeat(3000) },
    );
    await session.turn();
    expect(
      session.requests
        .filter((request) => !isSummary(request))
        .at(-1)
        .messages.at(-1).text,
    ).toMatch(/^result of step 2/);
  });

  test.each([
    "Range of input length should be [1, 30720]",
    "is longer than the maximum model length of 16384",
    "request_too_large",
  ])("%j is an overflow, which cramps no later turn", async (message) => {
    const session = await rig.session(
      windowed(Infinity, (step) =>
        step === 4 ? { error: { status: 400, message } } : step < 4 ? printing(step, 3000) : undefined,
      ),
    );
    expect(compactions(await session.turn())).toContain("masking");
    expect((await session.turn("word ".repeat(5000))).at(-1).stop_reason).toEqual({ type: "end_turn" });
  });

  test("a summariser that is down uses up none of the model's own retries", async () => {
    const down = rig.model.add(() => ({ error: { status: 500, message: "down" } }));
    let hasFailed = false;
    const script = windowed(Infinity, (step) =>
      step < 12 ? { text: "Talk. ".repeat(200), calls: [bash(`echo ${step}`)] } : undefined,
    );
    const flaky = (request) =>
      down.requests.length > 0 && !hasFailed && (hasFailed = true)
        ? { error: { status: 500, message: "once" } }
        : script(request);
    const session = await rig.session(flaky, target(3000, { summary_model: `anthropic/${down.id}` }));
    expect([(await session.turn()).at(-1).stop_reason.type, hasFailed]).toEqual(["end_turn", true]);
  });

  test("a system prompt larger than the window is a typed error", async () => {
    const session = await withWindow(
      1000,
      windowed(1000, () => undefined),
      { system: "rule ".repeat(2000) },
    );
    expect((await session.turn()).at(-1).drover).toEqual({ cause: "context_overflow" });
  });

  test.each([
    ["is longer than its input", { text: "blah ".repeat(50_000) }, "summary"],
    ["fails", { error: { status: 400, message: "no" } }, "pruning"],
  ])("a summary that %s still shrinks the context", async (_, summary, by) => {
    const session = await withWindow(
      3000,
      windowed(
        3000,
        (step) => (step < 12 ? { text: "Talk. ".repeat(200), calls: [bash(`echo ${step}`)] } : undefined),
        () => summary,
      ),
    );
    const events = await session.turn();
    expect([events.at(-1).stop_reason.type, compactions(events)[0]]).toEqual(["end_turn", by]);
    expect(session.requests.every(({ tokens }) => tokens <= 3000)).toBe(true);
  });

  test("a history of three times the summariser's window is summarised in pieces, each building on the last", async () => {
    let pieces = 0;
    const small = rig.model.add(
      windowed(
        1500,
        () => undefined,
        () => ({ text: `piece ${++pieces}` }),
      ),
      "w1500",
    );
    const work = windowed(Infinity, (step) =>
      step < 30 ? { text: `Step ${step}. ${"Talk. ".repeat(150)}`, calls: [bash(`echo ${step}`)] } : undefined,
    );
    const session = await rig.session(work, target(9000, { summary_model: "w1500" }));
    await session.turn();
    expect(small.requests.length).toBeGreaterThan(2);
    expect(small.requests.every(({ tokens }) => tokens <= 1500)).toBe(true);
    expect(small.requests[2].messages[0].text).toMatch(/^Earlier summary:\npiece 2\n/);
    await session.expectUsable();
  });

  test("a count far below what was sent is reported once, and not believed", async () => {
    const session = await rig.session(() => ({ text: "ok", usage: { input: 2048, output: 5 } }), target(30_000));
    const long = "Some ordinary words. ".repeat(3500);
    const errors = ofType([...(await session.turn(long)), ...(await session.turn(long))], "session.error");
    expect(errors.map(({ error }) => error.drover.cause)).toEqual(["truncation_suspected"]);
    expect(await session.facts("context.summarised")).toHaveLength(1);
    await session.expectUsable();
  });

  test("a count above our estimate makes the room smaller", async () => {
    const session = await rig.session(
      (request) => ({ text: "ok", usage: { input: request.tokens * 3, output: 5 } }),
      target(30_000),
    );
    await session.turn("word ".repeat(2000));
    await session.turn();
    const [first, second] = await session.facts("model.requested");
    expect(second.room).toBeLessThan(first.room / 2);
  });
});

test("each request begins with the one before it, across a restart, and carries cache markers", async () => {
  const session = await rig.session(
    steps({ reasoning: "hm", calls: [bash("date +%N")] }, bash("echo 2"), { text: "ok" }, bash("echo 3")),
    { agent: { system: "Rules." } },
  );
  await session.turn();
  await rig.server.restart();
  await session.turn();
  expect(session.requests).toHaveLength(5);
  for (const [index, { body }] of session.requests.entries()) {
    const before = session.requests[index - 1]?.body ?? body;
    expect(unmarked([body.tools, body.system, body.messages.slice(0, before.messages.length)])).toBe(
      unmarked([before.tools, before.system, before.messages]),
    );
    const marked = [body.system, body.messages[before.messages.length - 1].content, body.messages.at(-1).content];
    expect(marked.map((blocks) => blocks.at(-1).cache_control)).toEqual(Array(3).fill({ type: "ephemeral" }));
  }
});

test("the context route shows what the model saw at an event, why, and whether that is exact", async () => {
  const session = await rig.session(
    windowed(Infinity, (step) =>
      step < 14 ? { text: "Talk. ".repeat(150), calls: [printing(step, 2000)] } : undefined,
    ),
    target(4000),
  );
  const events = await session.turn();
  for (const [index, { id }] of ofType(events, "span.model_request_end").entries()) {
    const { body } = await session.drover("GET", `context?at=${id}`);
    const sent = session.requests[index];
    expect(body).toMatchObject({
      exact: true,
      system: sent.system,
      purpose: isSummary(sent) ? "summary" : "step",
      why: ["named by the agent"],
    });
    expect(body.messages[0].parts.map(({ text }) => text).join("\n")).toBe(sent.messages[0].text);
  }
  expect((await session.drover("GET", "context")).body.compactions[0].type).toBe("context.summarised");
  expect((await session.drover("GET", `context?at=${events[0].id}`)).status).toBe(404);

  await rig.server.stored.query(
    "update entries set payload = ? where session_id = ? and seq = 3",
    JSON.stringify(userMessage("other")),
    session.id,
  );
  const altered = (await session.drover("GET", `context?at=${ofType(events, "agent.message")[0].id}`)).body;
  expect([altered.exact, textOf({ content: altered.messages[0].parts })]).toEqual([false, "other"]);
});
