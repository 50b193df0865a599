import { expect } from "vitest";
import { asking } from "../../support/rig.ts";
import { steps } from "../../support/scripted/server.ts";
import { call } from "../../threads/support.ts";
import { roster } from "../../workflows/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

const source = 'for (const command of ["dip", "shear"]) tools.bash({ command }); return "all" + " shorn";';

/** A model starts a run whose calls need approval, and hears its result once. */
export default {
  agent: () => ({ name: "lead", model: "lead", tools: [asking("bash")], multiagent: roster() }),
  models: { lead: steps({ calls: [call("start_workflow", { source })] }) },
  turns: ["go"],
  verify({ facts, ran, asked, requests }) {
    expect(ran.map(({ input }) => input.command)).toEqual(["dip", "shear"]);
    expect(asked).toHaveLength(2);
    expect(facts("workflow.created")).toHaveLength(1);
    expect(timesSeen(requests.lead.at(-1), "all shorn")).toBe(1);
  },
} satisfies Scenario;
