import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Block } from "../src/protocol/audit.ts";
import { onLoopback } from "../test/support/network.ts";
import { descendantsOf, isAlive, until } from "../test/support/processes.ts";
import { startDrover } from "./contenders.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, median, row } from "./report.ts";

const rounds = 5;

/** Some work that is under way, the block that is to end it, and what resolves when it has ended. */
interface Running {
  readonly block: Pick<Block, "kind" | "target">;
  ended(): Promise<unknown>;
}

/** From sending a block to the end of the work, as seen from outside: a process gone, or a connection closed. */
export async function benchStop(model: BenchModel): Promise<void> {
  const open: Promise<unknown>[] = [];
  const silent = createServer((_, response) => open.push(once(response, "close")));
  using site = await onLoopback(silent, "127.0.0.2");
  const url = `http://127.0.0.2:${site.port}`;
  await using drover = await startDrover(model.url, {
    models: { silent: { provider: "anthropic", id: "silent", base_url: url } },
    egress: { allow_private: ["127.0.0.2"] },
  });
  const { client } = drover;
  const config = { type: "cloud", networking: { type: "unrestricted" } } as const;
  const environment = await client.post("/v1/environments", { body: { name: "open", config } });

  async function start(name: string): Promise<string> {
    const id = await drover.create(name, {}, environment.id);
    await client.post("/v1/sessions/:session/events", {
      params: { session: id },
      body: { events: [{ type: "user.message", content: [{ type: "text", text: "go" }] }] },
    });
    return id;
  }
  const running = (command: string) =>
    `anthropic/${model.add((body) => (count(body, '"tool_result"') ? {} : { call: { name: "bash", input: { command } } }))}`;

  async function connections(expected: number): Promise<Running["ended"]> {
    await until(() => open.length === expected);
    const closed = Promise.all(open.splice(0));
    return () => closed;
  }
  async function sleepers(expected: number): Promise<Running["ended"]> {
    const found = () =>
      descendantsOf(Number(readFileSync(join(drover.data, "hand", "hand.pid"), "utf8"))).filter(
        ({ command }) => command === "sleep 120",
      );
    await until(() => found().length === expected);
    const sleeping = found();
    return async () => {
      while (sleeping.some(({ pid }) => isAlive(pid))) await setTimeout(1);
    };
  }

  const session = async (name: string, watch: typeof sleepers): Promise<Running> => ({
    block: { kind: "session", target: await start(name) },
    ended: await watch(1),
  });
  const many = async (block: Running["block"], sessions: number, name: string, watch: typeof sleepers) => {
    await Promise.all(Array.from({ length: sessions }, () => start(name)));
    return { block, ended: await watch(sessions) };
  };
  const agent = { kind: "agent", target: "agent_starter" } as const;
  const cases: Record<string, () => Promise<Running>> = {
    "A session: its model request": () => session("silent", connections),
    "A session: its command": () => session(running("sleep 120"), sleepers),
    "A session: its background process": () => session(running("setsid sleep 120 &"), sleepers),
    "A tool: its command": () => many({ kind: "tool", target: "bash" }, 1, running("sleep 120"), sleepers),
    "A host: a sandbox's connection": () =>
      many({ kind: "host", target: "127.0.0.2" }, 1, running(`curl -sm 120 ${url} &`), connections),
    "An agent: the commands of 20 sessions": () => many(agent, 20, running("sleep 120"), sleepers),
    "An agent: the model requests of 200 sessions": () => many(agent, 200, "silent", connections),
  };

  heading(`From a block to the end of the work, ${rounds} rounds`, "median ms", "worst ms");
  for (const [label, begin] of Object.entries(cases)) {
    const times: number[] = [];
    for (let round = 0; round < rounds; round++) {
      const work = await begin();
      const sent = performance.now();
      const made = client.post("/drover/v1/blocks", { body: work.block });
      await work.ended();
      times.push(performance.now() - sent);
      await client.delete("/drover/v1/blocks/:block", { params: { block: (await made).id } });
    }
    row(label, median(times), Math.max(...times));
  }
}
