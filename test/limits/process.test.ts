/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { listen } from "../../src/api/listen.ts";
import { memoryBytesMaxOf, memoryPassed } from "../../src/host/memory.ts";
import { OperatorError } from "../../src/protocol/errors.ts";
import { limits } from "../../src/protocol/limits.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { voiceOf } from "../../src/server/voice.ts";
import { httpTool } from "../cluster/turns-support.ts";
import { until } from "../support/processes.ts";
import { Rig, resultsOf, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";
import { expectPace } from "./in-process.ts";
import { deadline } from "./support.ts";

describe("memory", () => {
  afterEach(() => void vi.useRealTimers().restoreAllMocks());

  test("memoryShareMax, memoryLookEveryMs: the next look after it has passed that part of its cgroup's limit tells a server so", async () => {
    vi.useFakeTimers();
    const allowed = 100 * 2 ** 20;
    vi.spyOn(process, "constrainedMemory").mockReturnValue(allowed);
    const held = vi.spyOn(process.memoryUsage, "rss").mockReturnValue(allowed * limits.memoryShareMax);
    const told = vi.fn();
    void memoryPassed(memoryBytesMaxOf(undefined)).then(told);
    await vi.advanceTimersByTimeAsync(10 * limits.memoryLookEveryMs);
    held.mockReturnValue(allowed * limits.memoryShareMax + 1);
    await vi.advanceTimersByTimeAsync(limits.memoryLookEveryMs - 1);
    expect(told).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(told).toHaveBeenCalledOnce();
  });
});

describe.concurrent("waits", () => {
  deadline("drainMs", /^\["sent"\]$/, /outcome of this call is unknown/, async (waitMs) => {
    const stopping = Promise.withResolvers<void>();
    using api = await site((response) =>
      stopping.promise.then(() => setTimeout(waitMs)).then(() => response.end("sent")),
    );
    await using rig = await new Rig().start({ config: openLoopback });
    const agent = { tools: [], drover: httpTool(api.url) };
    const session = await rig.session(steps({ name: "api", input: {} }), { agent });
    await session.send(userMessage("go"));
    await until(() => api.visits.length > 0);
    stopping.resolve();
    await rig.server.restart("SIGTERM");
    return resultsOf(await session.settled());
  });

  deadline("shutdownMs", /answered/, /fetch failed/, async (waitMs) => {
    const asked = Promise.withResolvers<void>();
    const answer = async (_, response) => {
      asked.resolve();
      response.end(await setTimeout(waitMs, "answered"));
    };
    const listener = await listen(answer, { host: "127.0.0.1", port: 0 });
    const [reply] = await Promise.all([
      fetch(listener.url).then((response) => response.text()),
      asked.promise.then(() => listener.drain()),
    ]);
    return reply;
  });

  test("repeatReportMs: a fault that is met all the time is printed once in that long", async () => {
    const [start, printed] = [performance.now(), [] as number[]];
    const { report } = voiceOf(() => void printed.push(performance.now()), new TextGate([]), "node_test");
    await until(() => (report(new OperatorError("The disk is slow.")), printed.length === 2), 200_000, 100);
    expectPace(printed, start, limits.repeatReportMs, 1);
  });
});
