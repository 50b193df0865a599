import { type Contender, driving, startLangGraph } from "../contenders.ts";
import { type BenchModel, count, type Turn } from "../model.ts";
import { heading, median, row, timed } from "../report.ts";
import { startStage } from "./stage.ts";

const [sessions, steps, rounds] = [50, 20, 5];

/** One server and one hand against LangGraph.js, which keeps its checkpoints in the same PostgreSQL. */
export async function benchClusterSteps(model: BenchModel): Promise<void> {
  await using stage = await startStage(model, { egress: { allow_private: ["127.0.0.1"] } });
  const client = stage.clientOf(await stage.nodes.addServer());
  await stage.nodes.addHand(["--capacity", "1000"]);
  await using whole = await startLangGraph(model.url, await stage.postgres.newDatabase(), "whole");
  await using deltas = await startLangGraph(model.url, await stage.postgres.newDatabase(), "deltas");

  async function compare(label: string, drover: Pick<Contender, "prepare">, call: (step: number) => Turn["call"]) {
    let requests = 0;
    const id = model.add((body) => {
      const step = count(body, '"tool_result"');
      if (body.includes('"is_error":true')) return { status: 400 };
      requests++;
      return step < steps ? { call: call(step) } : {};
    });
    const rates = new Map([drover, whole, deltas].map((contender) => [contender, [] as number[]]));
    // They take turns, and the first round only warms them up.
    for (let round = 0; round <= rounds; round++) {
      for (const [contender, own] of rates) {
        requests = 0;
        const ms = await timed(await contender.prepare(id, sessions));
        if (requests !== sessions * (steps + 1)) throw new Error(`A round made ${requests} requests.`);
        if (round > 0) own.push((sessions * steps * 1000) / ms);
      }
    }
    const [ours = 0, ...theirs] = rates.values().map(median);
    row(label, ours, ...theirs, ours / Math.max(...theirs));
  }

  heading(`Steps a second on PostgreSQL, ${sessions} sessions`, "Drover", "LangGraph.js", "with deltas", "ratio");
  const input_schema = { type: "object", properties: { key: { type: "string" } }, required: ["key"] };
  const lookUp = {
    name: "look_up",
    description: "Looks a key up.",
    method: "GET",
    permission_policy: { type: "always_allow" },
    url: `${model.url}/values/{key}`,
    input_schema,
  };
  const withHttpTool = driving(client, { tools: [], drover: { http_tools: [lookUp] } });
  await compare("An HTTP tool", withHttpTool, (step) => ({ name: "look_up", input: { key: `${step}` } }));
  await compare("bash, which only Drover confines and checkpoints", driving(client), (step) => ({
    name: "bash",
    input: { command: `echo ${step} >> n; /bin/echo ${step}` },
  }));
}
