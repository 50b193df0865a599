import { join } from "node:path";
import { type Contender, driving, startLangGraph } from "../contenders.ts";
import { type BenchModel, count } from "../model.ts";
import { heading, median, row, timed } from "../report.ts";
import { startStage } from "./stage.ts";

interface Race {
  readonly tool: { readonly name: string; readonly input: (step: number) => object };
  readonly sessions: number;
  readonly steps: number;
}

const rounds = 3;

/** One server and one hand against one process of LangGraph.js, which keeps its checkpoints in the same PostgreSQL. */
export async function benchClusterSteps(model: BenchModel): Promise<void> {
  const command = [process.execPath, join(import.meta.dirname, "embedded.ts")] as const;
  await using stage = await startStage(model, {}, command);
  const client = stage.clientOf(await stage.nodes.addServer());

  async function compare(label: string, drover: Pick<Contender, "prepare">, { tool, sessions, steps }: Race) {
    await using usual = await startLangGraph(model.url, await stage.postgres.newDatabase(), "whole", tool.name);
    await using best = await startLangGraph(model.url, await stage.postgres.newDatabase(), "deltas", tool.name);
    let requests = 0;
    const id = model.add((body) => {
      const step = count(body, '"tool_result"');
      if (body.includes('"is_error":true')) return { status: 400 };
      requests++;
      return step < steps ? { call: { name: tool.name, input: tool.input(step) } } : {};
    });
    const rates = new Map([drover, usual, best].map((contender) => [contender, [] as number[]]));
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
    row(`${label}, ${sessions} sessions of ${steps} steps`, ours, ...theirs, ...theirs.map((each) => ours / each));
  }

  heading("Steps a second on PostgreSQL", "Drover", "LangGraph.js", "with deltas", "ratio", "to deltas");
  const function_tools = [{ name: "echo", permission_policy: { type: "always_allow" } }];
  const withFunction = driving(client, { tools: [], drover: { function_tools } });
  const echo = { name: "echo", input: (step: number) => ({ text: `${step}` }) };
  await compare("A function", withFunction, { tool: echo, sessions: 50, steps: 20 });
  await compare("A function", withFunction, { tool: echo, sessions: 20, steps: 100 });
  await stage.nodes.addHand(["--capacity", "1000"]);
  const bash = { name: "bash", input: (step: number) => ({ command: `echo ${step} >> n; /bin/echo ${step}` }) };
  await compare("bash", driving(client), { tool: bash, sessions: 50, steps: 20 });
}
