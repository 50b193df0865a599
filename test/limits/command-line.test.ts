/** @module-tag slow */
import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { createServer, type RequestListener } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { DroverClient } from "../../src/client/client.ts";
import { holdDataFolder } from "../../src/host/data-folder.ts";
import { limits } from "../../src/protocol/limits.ts";
import { drover, linesOf } from "../cli/support.ts";
import { droverWith } from "../support/lowered.ts";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, droverBin, launch, scratchFolder } from "../support/processes.ts";
import { asking, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { astral, deadline, edge, named, times } from "./support.ts";

const rig = sharedRig();

async function standIn(handle: RequestListener) {
  const listening = await onLoopback(createServer(handle));
  return { ...listening, url: `http://127.0.0.1:${listening.port}` };
}

/** What `logs` and `approvals` show of a call that waits. */
async function shownOf(command: string) {
  const session = await rig.session(steps(bash(command)), { agent: { tools: [asking("bash")] } });
  await session.turn();
  const commands = [["logs"], ["approvals", "--session"]];
  return Promise.all(commands.map(async (args) => (await drover(rig, [...args, session.id])).stdout));
}

edge("excerptLinesMax", "the rest is counted, and an approval is whole", async (count, isPast) => {
  const lines = named(count, "line");
  const [logs, approvals] = await shownOf(lines.join("\n"));
  expect(logs.match(/line\d+|… .*/g)).toEqual(isPast ? [...lines.slice(0, -1), "… 1 more line"] : lines);
  expect(approvals.match(/line\d+/g)).toEqual(lines);
});

edge("excerptLineCharsMax", "the rest is cut, and an approval is whole", async (count, isPast) => {
  const [logs, approvals] = await shownOf(astral(count));
  expect(logs).toContain(`: ${isPast ? `${astral(count - 1)}…` : astral(count)}\n`);
  expect(approvals).toContain(astral(count));
});

test("chatHistoryEvents: a chat shows that many, and says when there are earlier ones", async () => {
  const { chatHistoryEvents: most } = limits;
  const session = await rig.session(() => ({ text: "Noted." }));
  await session.exchange(times(40, () => userMessage("Hello.")));
  for (const count of [most, most + 1, 10 * most]) {
    for (let has = (await session.history()).length; has < count; has++)
      await rig.client.beta.sessions.update(session.id, { title: `Title ${has}` });
    const ids = (await session.history()).map(({ id }) => id);
    const { stdout, stderr } = await drover(rig, ["chat", "--session", session.id, "--json"], { input: "" });
    expect(ids).toHaveLength(count);
    expect(linesOf(stdout).map(({ id }) => id)).toEqual(ids.slice(-most));
    expect(stderr.includes("Earlier events")).toBe(count > most);
  }
});

test("serverLookMs: a server that is still starting is found by the next look, and not before", async () => {
  async function listing(bin: string) {
    const home = scratchFolder();
    const held = holdDataFolder(home);
    const config = join(home, "pipe.yaml");
    execFileSync("mkfifo", [config]);
    const cli = launch(process.execPath, [bin, "ps", "--data", home, "--config", config], { env: cleanEnv(home) });
    // It reads its configuration only once it has looked in vain.
    await writeFile(config, "{}");
    held.announce({ url: rig.server.url, key: apiKey });
    return {
      ...cli,
      [Symbol.dispose]() {
        cli.child.kill();
        held[Symbol.dispose]();
      },
    };
  }
  using raised = await listing(droverWith({ serverLookMs: 3_600_000 })[1]);
  using usual = await listing(droverBin);
  expect(await usual.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("STATUS") });
  await setTimeout(2000);
  expect([raised.child.exitCode, raised.seen.output]).toEqual([null, ""]);
});

describe("against a server that is slow", () => {
  const event = (id: string) => `id: ${id}\ndata: {"id":"${id}"}\n\n`;

  async function twoEventsFrom(url: string) {
    const events = await new DroverClient({ url }).follow("sesn_1");
    const ids = [(await events.next()).value.id, (await events.next()).value.id];
    await events.return(undefined);
    return ids.join();
  }

  deadline("stopWaitMs", /^"0 sesn_1 is idle/, /^"1 sesn_1 is still stopping/, async (waitMs) => {
    let stopsAt = Infinity;
    using server = await standIn(({ method }, response) => {
      if (method === "POST") stopsAt = Date.now() + waitMs;
      const status = Date.now() < stopsAt ? "running" : "idle";
      response.end(JSON.stringify({ id: "sesn_1", status, drover: { activity: status }, data: [] }));
    });
    const env = cleanEnv(scratchFolder(), { DROVER_URL: server.url });
    const { code, stderr } = await launch(process.execPath, [droverBin, "stop", "sesn_1"], { env }).ended;
    return `${code} ${stderr}`;
  });

  deadline("streamSilenceMs", /first,same/, /first,after-first/, async (waitMs) => {
    using server = await standIn(({ headers: { "last-event-id": last } }, response) => {
      response.write(event(last ? `after-${String(last)}` : "first"));
      if (!last) void setTimeout(waitMs).then(() => response.write(event("same")));
    });
    return await twoEventsFrom(server.url);
  });

  deadline("reconnectMs", /first,back/, /Cannot reach Drover/, async (waitMs) => {
    const backAt = Date.now() + waitMs;
    using server = await standIn(({ headers }, response) => {
      if (!headers["last-event-id"]) response.end(event("first"));
      else if (Date.now() < backAt) response.destroy();
      else response.write(event("back"));
    });
    return await twoEventsFrom(server.url);
  });

  test.concurrent("reconnectEveryMs: attempts are that far apart, and go on through 503 and 429", async () => {
    const [statuses, at] = [[200, 502, 503, 429, 200], [] as number[]];
    using server = await standIn((_, response) => {
      const status = statuses[at.push(performance.now()) - 1];
      const refusal = status === 502 ? "Bad gateway" : JSON.stringify({ error: { type: "api_error" } });
      response.writeHead(status).end(status === 200 ? event(`try${at.length}`) : refusal);
    });
    expect(await twoEventsFrom(server.url)).toBe("try1,try5");
    // A timer counts from the start of the loop's turn, which may be a moment ago.
    const gaps = at.slice(1).map((time, index) => time - at[index]);
    expect(Math.min(...gaps)).toBeGreaterThan(limits.reconnectEveryMs * 0.9);
  });
});
