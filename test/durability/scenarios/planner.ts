import { expect } from "vitest";
import { plan, report } from "../../modes/support.ts";
import { toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { allText } from "../../threads/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

/** A work plan whose second step fails, and is planned anew. */
export default {
  agent: () => ({ name: "shearer", model: "cheap", tools: [toolset], drover: { planner: { model: "strong" } } }),
  models: {
    cheap: steps({ calls: [bash("gather"), report(1)] }, report(2, "failed", "Blunt shears."), {
      calls: [bash("sharpen"), report(3)],
    }),
    strong: (request) => (allText(request).includes("Blunt") ? plan("Sharpen") : plan("Gather", "Shear", "Sell")),
  },
  turns: ["go"],
  verify({ facts, ran, requests, state }) {
    expect(ran.map(({ input }) => input.command)).toEqual(["gather", "sharpen"]);
    expect(facts("thread.created")).toHaveLength(2);
    expect(timesSeen(requests.cheap.at(-1), "Step 3: Sharpen")).toBe(1);
    const steps = ["completed", "failed", "completed"].map((status) => ({ status }));
    expect(Object.values(state.threads)).toMatchObject([{ workPlan: { status: "completed", revision: 1, steps } }]);
  },
} satisfies Scenario;
