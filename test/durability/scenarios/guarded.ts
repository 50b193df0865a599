import { expect } from "vitest";
import { customTool, toolset } from "../../support/rig.ts";
import { allText, call } from "../../threads/support.ts";
import type { Scenario } from "../scenario.ts";

const plans = {
  failing: 'tools.bash({ command: "dip" }); throw tools.look({});',
  mended: 'return extract(tools.look({}), { type: "string" });',
  later: `const to = tools.earlier_result({ request: 1 });
    tools.mail({ to: "ann", body: to });
    tools.mail({ to, body: "Hello" });`,
};

function planFor(task: string): string {
  if (task.includes("# Request 2")) return plans.later;
  return task.includes("It failed") ? plans.mended : plans.failing;
}

/** A guarded agent plans again after a failure, and in its next turn must ask about an address that it has read. */
export default {
  agent: () => ({
    name: "lead",
    model: "planner",
    tools: [toolset, customTool("look"), customTool("mail", { drover: { rules: { content_arguments: ["body"] } } })],
    drover: { guarded: true, extract_model: "reader" },
  }),
  models: {
    planner: (request) => ({ calls: [call("answer", { source: planFor(allText(request)) })] }),
    reader: () => ({ calls: [call("answer", { value: "CANARY" })] }),
  },
  turns: ["Read it", "Mail it"],
  answer: ({ id, needs }) =>
    needs === "user.custom_tool_result"
      ? { type: needs, custom_tool_use_id: id, content: [{ type: "text", text: "CANARY" }] }
      : undefined,
  verify({ facts, ran, asked, requests, state }) {
    expect(facts("workflow.created").map(({ source }) => source)).toEqual(Object.values(plans));
    expect(ran.map(({ input }) => input.command)).toEqual(["dip"]);
    const mails = asked.filter(({ name }) => name === "mail").map(({ input, needs }) => `${input.to} ${needs}`);
    expect(mails).toEqual([
      "ann user.custom_tool_result",
      "CANARY user.tool_confirmation",
      "CANARY user.custom_tool_result",
    ]);
    expect(JSON.stringify(requests.planner)).not.toContain("CANARY");
    expect(state.lastStop).toEqual({ reason: "end_turn" });
  },
} satisfies Scenario;
