// A program for tests to kill. Each function writes down its call, and never returns if HANG is set.
import { appendFileSync } from "node:fs";
import { createDrover, defineHarness, defineTool } from "drover";

const tool = (name: string, idempotent: boolean) =>
  defineTool({
    name,
    description: name,
    input: { type: "object" },
    rules: { idempotent },
    run(_, { id }) {
      appendFileSync("calls.txt", `${name} ${id}\n`);
      return process.env.HANG ? new Promise(() => {}) : "done";
    },
  });

const counter = defineHarness({
  name: "counter",
  initial: 0,
  evolve: (sum, more: number) => sum + more,
  decide: ({ state }, usual) => (state < 6 ? { type: "append", entry: 2 } : usual),
  context: ({ state, history }) => ({ history: [`Counted ${state}.`, ...history] }),
});

const drover = await createDrover({
  data: "data",
  config: "drover.yaml",
  tools: [tool("charge", false), tool("lookup", true)],
  harnesses: [counter],
});
console.log(`listening on ${drover.url}`);
process.once("SIGTERM", () => void drover.close());
