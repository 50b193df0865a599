// A tool of the hand's own: a pen plotter, emulated. A phone or a browser plugs in the same way.
//
//   drover.yaml:  sandboxes: { modules: [examples/plotter-tool.ts] }
//   the agent:    drover: { hand_tools: [{ name: "plot" }] }
import type { HandModule, HandTool } from "../src/hand/modules.ts";

/** The device lives in the hand's process, outside every sandbox. Each sandbox has a sheet of its own. */
const sheets = new Map<string, string[]>();

const plot: HandTool = {
  name: "plot",
  description: "Draw a line through points on a 100 by 100 sheet. The sheet so far is saved as /workspace/plot.svg.",
  input_schema: {
    type: "object",
    properties: {
      points: { type: "array", items: { type: "array", items: { type: "number" }, minItems: 2, maxItems: 2 } },
    },
    required: ["points"],
  },
  async execute({ points }: { points: number[][] }, context) {
    const lines = [...(sheets.get(context.sandbox.id) ?? []), `<polyline points="${points.join(" ")}"/>`];
    sheets.set(context.sandbox.id, lines);
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" fill="none" stroke="black">${lines.join("")}</svg>`;
    const { status, stderr } = await context.run("cat > plot.svg", Buffer.from(svg));
    if (status !== 0) throw new Error(`The line was drawn, and the sheet could not be saved: ${stderr}`);
    return `The sheet has ${lines.length} ${lines.length === 1 ? "line" : "lines"}.`;
  },
};

export default (): HandModule => ({ tools: [plot] });
