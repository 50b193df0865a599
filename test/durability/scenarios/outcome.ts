import { expect } from "vitest";
import { grade, outcome } from "../../modes/support.ts";
import { toolset } from "../../support/rig.ts";
import { bash, steps } from "../../support/scripted/server.ts";
import { allText, call } from "../../threads/support.ts";
import { type Scenario, timesSeen } from "../scenario.ts";

/** Work that a grader sends back once. */
export default {
  agent: () => ({ name: "counter", model: "counter", tools: [toolset], drover: { grader_model: "grader" } }),
  models: {
    counter: steps(bash("ewes"), { text: "41 ewes" }, bash("lambs"), { text: "and 9 lambs" }),
    grader: steps(call("read", { file_path: "count" }), (request) =>
      allText(request).includes("9 lambs") ? grade("satisfied") : grade("needs_revision", "The young are missing."),
    ),
  },
  turns: [outcome()],
  verify({ facts, ran, requests, state }) {
    expect(ran.map(({ name, input }) => input.command ?? name)).toEqual(["ewes", "read", "lambs", "read"]);
    expect(facts("outcome.evaluating").map(({ iteration }) => iteration)).toEqual([0, 1]);
    expect(facts("outcome.evaluated").map(({ evaluation }) => evaluation.result)).toEqual([
      "needs_revision",
      "satisfied",
    ]);
    expect(timesSeen(requests.counter.at(-1), "The young are missing.")).toBe(1);
    expect(Object.values(state.threads)).toMatchObject([{ outcomes: [{ result: "satisfied", iteration: 1 }] }]);
  },
} satisfies Scenario;
