import { expect } from "vitest";
import { tasksOf } from "../../../src/session/threads/tasks.ts";
import { toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { call, lastText, start, teammate, wait } from "../../threads/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

const needs = { gather: [], count: ["gather"], shear: ["gather"], sell: ["count", "shear"] };
const tasks = Object.entries(needs).map(([id, depends_on]) => call("create_task", { id, description: id, depends_on }));
const tell = call("send_to_agent", { to: "clerk", message: "they are sold" });

/** Two hands race for a diamond of tasks. Whoever does the last tells a clerk, who waits to hear. */
export default {
  agent: async (save) => ({
    name: "lead",
    model: "lead",
    drover: { team: true },
    multiagent: {
      type: "coordinator",
      agents: [
        await save({ name: "hand", model: "hand", tools: [toolset] }),
        await save({ name: "clerk", model: "clerk" }),
      ],
    },
  }),
  models: {
    lead: steps({ calls: [...tasks, start("clerk"), start("hand"), start("hand"), wait] }, { text: "all done" }),
    hand: teammate((id) => [bash(id), ...(id === "sell" ? [tell] : [])]),
    clerk: (request) => (lastText(request).includes("they are sold") ? { text: "booked" } : { calls: [wait] }),
  },
  turns: ["go"],
  verify({ facts, ran, requests, state }) {
    expect(ran.map(({ input }) => input.command).join()).toMatch(/^gather,(count,shear|shear,count),sell$/);
    const changes = Map.groupBy(facts("blackboard.set"), ({ value }) => value.id);
    for (const id of Object.keys(needs))
      expect(changes.get(id).map(({ value }) => value.status)).toEqual(["open", "claimed", "completed"]);
    expect(new Set(tasksOf(state).map(({ owner }) => owner.name))).toEqual(new Set(["hand", "hand-2"]));
    expect(timesSeen(requests.clerk.at(-1), "they are sold")).toBe(1);
    const heard = (text: string) => timesSeen(requests.lead.at(-1), text);
    expect([heard("no more"), heard("booked"), heard("No thread can go on")]).toEqual([2, 1, 0]);
    expect(state.lastStop).toEqual({ reason: "end_turn" });
  },
} satisfies Scenario;
