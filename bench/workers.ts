import { startDrover } from "./contenders.ts";
import { type BenchModel, count, type Turn } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

const [rounds, modelMs, many] = [7, 200, 20];

/** A coordinator's whole turn: it starts its workers, waits for their reports, and answers. */
export async function benchWorkers(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  const slowly = (script: (body: string) => Turn) =>
    `anthropic/${model.add((body) => ({ ...script(body), afterMs: modelMs }))}`;
  const tools = [{ type: "agent_toolset_20260401" as const }];

  async function turnOf(workers: number, commands: number): Promise<() => Promise<number>> {
    const work = slowly((body) =>
      count(body, '"tool_result"') < commands ? { call: { name: "bash", input: { command: "true" } } } : {},
    );
    const worker = await drover.client.post("/v1/agents", { body: { name: "worker", model: work, tools } });
    const start = { name: "create_agent", input: { agent: "worker", message: "work" } };
    const calls = [...Array.from({ length: workers }, () => start), { name: "wait_for_agents", input: {} }];
    const lead = await drover.client.post("/v1/agents", {
      body: {
        name: "lead",
        model: slowly((body) => (count(body, '"tool_result"') ? {} : { calls })),
        multiagent: { type: "coordinator", agents: [worker.id] },
      },
    });
    return async () => {
      const { id } = await drover.client.post("/v1/sessions", {
        body: { agent: lead.id, environment_id: "env_starter" },
      });
      const turn = await drover.ready(id);
      let endedWell = false;
      const ms = await timed(async () => (endedWell = await turn()));
      const session = await drover.client.get("/v1/sessions/:session", { params: { session: id } });
      if (!endedWell || session.drover.thread_count !== workers + 1) throw new Error("A session failed.");
      return ms;
    };
  }

  heading(`A turn with a ${modelMs} ms model, median of ${rounds}`, "1 worker ms", `${many} workers ms`, "ratio");
  for (const [label, commands] of Object.entries({ "Each worker answers": 0, "Each runs three commands first": 3 })) {
    const [one, all] = [await turnOf(1, commands), await turnOf(many, commands)];
    const times: [number, number][] = [];
    for (let round = 0; round <= rounds; round++) times.push([await one(), await all()]);
    // The first round warms up.
    const [alone, together] = [median(times.slice(1).map(([ms]) => ms)), median(times.slice(1).map(([, ms]) => ms))];
    row(label, alone, together, together / alone);
  }
}
