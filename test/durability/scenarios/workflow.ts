import { expect } from "vitest";
import { toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { call } from "../../threads/support.ts";
import { roster } from "../../workflows/support.ts";
import type { Scenario } from "../scenario.ts";

const workflow = `
  const [count, reply] = phase("Gather", () => parallel([
    () => extract(agent("counter", "count them"), { type: "integer" }),
    () => { tools.bash({ command: "pen" }); sleep(60000); return ask("Shear?"); },
  ]));
  phase("Shear", () => tools.bash({ command: "shear " + count }));
  return [count, reply];`;

/** A fixed workflow with every kind of effect, in two branches. */
export default {
  agent: async (save) => ({
    name: "lead",
    model: "reader",
    tools: [toolset],
    multiagent: roster([await save({ name: "counter", model: "counter", tools: [toolset] })]),
    drover: { workflow },
  }),
  models: {
    counter: steps(bash("count"), { text: "41 sheep" }),
    reader: () => ({ calls: [call("answer", { value: 41 })] }),
  },
  turns: ["go"],
  answer: ({ id }) => ({
    type: "user.custom_tool_result",
    custom_tool_use_id: id,
    content: [{ type: "text", text: "yes" }],
  }),
  verify({ facts, ran, asked, state }) {
    expect(ran.map(({ input }) => input.command).toSorted()).toEqual(["count", "pen", "shear 41"]);
    expect(asked).toMatchObject([{ name: "ask_user" }]);
    expect(facts("thread.created").map(({ spec }) => spec.role)).toEqual(["worker", "quarantine"]);
    expect(facts("workflow.phase_started").map(({ phase }) => phase)).toEqual([0, 1]);
    expect(facts("workflow.ended")).toMatchObject([{ ending: { type: "completed", value: [41, "yes"] } }]);
    expect(state.lastStop).toEqual({ reason: "end_turn" });
  },
} satisfies Scenario;
