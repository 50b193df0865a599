import { expect } from "vitest";
import { asking, toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { call, lastText, start, wait } from "../../threads/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

/** Two workers side by side, one of which needs an approval, and then a follow-up for the other. */
export default {
  agent: async (save) => ({
    name: "lead",
    model: "lead",
    multiagent: {
      type: "coordinator",
      agents: [
        await save({ name: "counter", model: "counter", tools: [toolset] }),
        await save({ name: "shearer", model: "shearer", tools: [asking("bash")] }),
      ],
    },
  }),
  models: {
    lead: steps(
      { calls: [start("counter", "count them"), start("shearer", "shear them"), wait] },
      { calls: [call("send_to_agent", { to: "counter", message: "once more" }), wait] },
      { text: "all done" },
    ),
    counter: steps(bash("count"), { text: "41 sheep" }, { text: "42 sheep" }),
    shearer: steps(bash("shear"), { text: "all shorn" }),
  },
  turns: ["go"],
  verify({ facts, ran, asked, requests, state }) {
    expect(ran.map(({ input }) => input.command).toSorted()).toEqual(["count", "shear"]);
    expect(asked).toMatchObject([{ input: { command: "shear" } }]);
    expect(facts("thread.created").map(({ spec }) => spec.name)).toEqual(["counter", "shearer"]);
    for (const report of ["41 sheep", "all shorn", "42 sheep"]) expect(timesSeen(requests.lead.at(-1), report)).toBe(1);
    for (const task of ["count them", "once more"]) expect(timesSeen(requests.counter.at(-1), task)).toBe(1);
    expect(lastText(requests.lead.at(-1))).toMatch(/42 sheep$/);
    expect(state.lastStop).toEqual({ reason: "end_turn" });
  },
} satisfies Scenario;
