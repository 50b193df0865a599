import { EventSourceParserStream } from "eventsource-parser/stream";
import { describe, expect, test } from "vitest";
import { until } from "../support/processes.ts";
import { ofType, providerKey, sharedRig, textOf, typesOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();

async function open(session, headers = {}, query = "") {
  const response = await fetch(`${rig.server.url}/v1/sessions/${session.id}/events/stream${query}`, {
    headers: { "x-api-key": apiKey, ...headers },
  });
  return response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
}

describe("a stream", () => {
  test("that is cut again and again resumes from Last-Event-ID with every event once, in order", async () => {
    const session = await rig.session(
      steps(...Array.from({ length: 45 }, (_, n) => ({ text: `step ${n}`, calls: [bash(`echo ${n}`)] }))),
    );
    let frames = await open(session);
    await session.send(userMessage("go"));
    const received = [];
    for (let cut = 1; received.at(-1)?.type !== "session.status_idle"; cut++) {
      const stopAt = received.length + 1 + ((cut * 7) % 11);
      for await (const { event, id, data } of frames) {
        received.push(JSON.parse(data));
        expect([event, id]).toEqual(["message", received.at(-1).id]);
        if (received.length === stopAt || received.at(-1).type === "session.status_idle") break;
      }
      frames = await open(session, { "last-event-id": received.at(-1).id });
    }
    await frames.cancel();
    expect(received.length).toBeGreaterThan(200);
    expect(received).toEqual(await session.history());
  });

  test("refuses a Last-Event-ID that is not in the session", async () => {
    const session = await rig.session(steps());
    const { status, body } = await rig.http("GET", `/v1/sessions/${session.id}/events/stream`, undefined, {
      "last-event-id": "sevt_other",
    });
    expect([status, body.error.message]).toEqual([400, expect.stringContaining("Last-Event-ID")]);
  });

  test("that is dropped cancels nothing", async () => {
    const { promise, resolve } = Promise.withResolvers();
    const session = await rig.session(() => promise);
    const frames = await open(session);
    await session.send(userMessage("go"));
    await until(() => session.requests.length);
    await frames.cancel();
    resolve({ text: "still here" });
    expect(ofType(await session.settled(), "agent.message").map(textOf)).toEqual(["still here"]);
  });

  test("that is not read for a long time loses no event", async () => {
    const text = Array.from({ length: 1500 }, () => "x".repeat(2000));
    const session = await rig.session(steps({ text, calls: [bash("true")] }, { text, calls: [bash("true")] }));
    const frames = await open(session, {}, "?event_deltas[]=agent.message");
    await session.send(userMessage("go"));
    const history = await session.settled();
    const ids = [];
    for await (const { id } of frames) if (id && ids.push(id) && id === history.at(-1).id) break;
    expect(ids).toEqual(history.map(({ id }) => id));
  });
});

describe("previews", () => {
  const both = { event_deltas: ["agent.message", "agent.thinking"] };
  const previewed = (events) => ofType(events, "event_delta").map(({ delta }) => delta.content.text);

  test("announce an event, add up to it, and are not stored", async () => {
    const session = await rig.session(steps({ reasoning: "hm", text: ["Hel", "lo"] }));
    const events = await session.exchange([userMessage("go")], both);
    const [thinking, message] = [ofType(events, "agent.thinking")[0], ofType(events, "agent.message")[0]];
    expect(events.slice(4, 10)).toEqual([
      { type: "event_start", event: { type: "agent.thinking", id: thinking.id } },
      { type: "event_start", event: { type: "agent.message", id: message.id } },
      ...["Hel", "lo"].map((text) => ({
        type: "event_delta",
        event_id: message.id,
        delta: { type: "content_delta", index: 0, content: { type: "text", text } },
      })),
      thinking,
      message,
    ]);
    expect(await session.history()).toEqual(events.filter((event) => event.id));
    expect(typesOf(await session.turn())).not.toContain("event_start");
  });

  test("never hold half a character, or a secret that came in pieces", async () => {
    const session = await rig.session(
      steps({ text: ["a\ud83d", `\ude00 ${providerKey.slice(0, 9)}`, `${providerKey.slice(9)} z.`] }),
    );
    const events = await session.exchange([userMessage("go")], both);
    expect(previewed(events)).toEqual(["a", "😀 ", "[redacted] z."]);
    expect(textOf(ofType(events, "agent.message")[0])).toBe("a😀 [redacted] z.");
  });
});

describe("history", () => {
  test("pages, reverses and filters", async () => {
    const session = await rig.session(steps(bash("sleep 0.01"), bash("true")));
    const all = await session.turn();
    for (const limit of [1, 4, 1000]) {
      expect(await session.history({ limit })).toEqual(all);
      expect(await session.history({ limit, order: "desc" })).toEqual(all.toReversed());
    }
    const types = ["agent.tool_use", "session.usage"];
    expect(await session.history({ limit: 2, types })).toEqual(all.filter((event) => types.includes(event.type)));
    const time = ofType(all, "agent.tool_result")[0].processed_at;
    expect(await session.history({ "created_at[gte]": time })).toEqual(
      all.filter((event) => event.processed_at >= time),
    );
    expect(await session.history({ "created_at[lt]": time })).toEqual(all.filter((event) => event.processed_at < time));
  });

  test("is a view of the raw log, which is read by position", async () => {
    const session = await rig.session(steps(bash("true")));
    await session.turn();
    const log = await session.log();
    const story = log.map(({ fact, source }) => `${source} ${fact.type}`);
    // The checkpoint is stored while the model is asked, so either may end first.
    expect(story.splice(story.indexOf("drover sandbox.checkpointed"), 1)).toEqual(["drover sandbox.checkpointed"]);
    expect(story).toEqual([
      "client session.created",
      "drover thread.started",
      "client user.message",
      "drover model.requested",
      "model model.replied",
      "drover tool.started",
      "tool tool.finished",
      "drover model.requested",
      "model model.replied",
      "drover thread.stopped",
    ]);
    expect(log[2]).toMatchObject({ seq: 3, format: 1, actor: "key_admin", thread: expect.stringMatching(/^sthr_/) });
    expect((await rig.http("GET", `/drover/v1/sessions/${session.id}/log?from=3&to=5`)).body).toEqual({
      data: log.slice(2, 5),
      next_from: null,
    });
    expect((await rig.http("GET", `/drover/v1/sessions/${session.id}/log?limit=2`)).body.next_from).toBe(3);
  });
});
