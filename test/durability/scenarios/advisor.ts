import { expect } from "vitest";
import { toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { allText, call, lastText } from "../../threads/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

/** One consultation that gives advice, and one that fails. */
export default {
  agent: () => ({
    name: "counter",
    model: "cheap",
    tools: [toolset],
    multiagent: { type: "coordinator", agents: [{ type: "advisor", model: "strong" }] },
  }),
  models: {
    cheap: steps({ calls: [bash("count"), call("advisor")] }, call("advisor", { question: "Once more?" })),
    strong: (request) => (allText(request).includes("Once more?") ? { failure: "auth" } : { text: "Count by tens." }),
  },
  output: () => "41 sheep",
  turns: ["go"],
  verify({ facts, requests, state }) {
    expect(facts("thread.created")).toHaveLength(2);
    for (const request of requests.strong) expect(timesSeen(request, "41 sheep")).toBe(1);
    expect(timesSeen(requests.cheap.at(-1), "Count by tens.")).toBe(1);
    expect(lastText(requests.cheap.at(-1))).toContain("Go on without it");
    expect([Object.keys(state.threads), state.lastStop]).toEqual([[state.primary], { reason: "end_turn" }]);
  },
} satisfies Scenario;
