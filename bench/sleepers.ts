import { setTimeout } from "node:timers/promises";
import { until } from "../test/support/processes.ts";
import { startDrover } from "./contenders.ts";
import type { BenchModel } from "./model.ts";
import { heading, row, timed } from "./report.ts";

const sleepers = 10_000;
const clients = 8;
/** V8 gives back the heap that a burst of work has grown when the process is quiet, which can take it about 110 s to see. */
const quietMs = 130_000;

const workflow = `
  const order = input.data;
  sleep(order.wait_ms);
  return "Reminded " + order.customer;`;

/** What workflows that sleep for three days add to the server's resident memory. */
export async function benchSleepers(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  const { client } = drover;
  const agent = await client.post("/v1/agents", {
    body: { name: "Reminder", model: "anthropic/unused", drover: { workflow } },
  });

  async function start(count: number, wait_ms: number, status: "idle" | "rescheduling"): Promise<void> {
    let begun = 0;
    const startEach = async () => {
      while (begun < count) {
        const text = JSON.stringify({ customer: `customer ${begun++}`, wait_ms });
        const { id } = await client.post("/v1/sessions", {
          body: {
            agent: agent.id,
            environment_id: "env_starter",
            initial_events: [{ type: "user.message", content: [{ type: "text", text }] }],
          },
        });
        const retrieve = () => client.get("/v1/sessions/:session", { params: { session: id } });
        await until(async () => (await retrieve()).status === status);
      }
    };
    await Promise.all(Array.from({ length: clients }, startEach));
  }
  async function megabytes(): Promise<number> {
    await setTimeout(quietMs);
    return drover.memory().server;
  }

  // The same code has run and the same caches have filled, so what is added after this is the sleepers' own.
  const warmUps = Math.ceil(sleepers / 5);
  await start(warmUps, 0, "idle");
  const before = await megabytes();
  const ms = await timed(() => start(sleepers, 3 * 24 * 3_600_000, "rescheduling"));
  const busy = drover.memory().server;
  const after = await megabytes();

  heading(`${sleepers} sleeping workflows`, "");
  row("Started and put to sleep, a second", sleepers / (ms / 1000));
  row(`The server after ${warmUps} that have ended, MB`, before);
  row("The server as the last falls asleep, MB", busy);
  row("The server once it is quiet again, MB", after);
  row("Added, MB", after - before);
}
