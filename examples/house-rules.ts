// An interceptor: it takes code names out of users' messages, and has a person approve a large refund.
//
//   drover.yaml:
//     interceptors:
//       added:
//         - { name: house_rules, module: examples/house-rules.ts, options: { code_names: [Bluebell], refund_max: 100 } }
import { z } from "zod";
import type { InterceptorModule } from "../src/interceptors/added.ts";

const settings = z.strictObject({ code_names: z.array(z.string().min(1)), refund_max: z.number() });

const houseRules: InterceptorModule = (options) => {
  const { code_names, refund_max } = settings.parse(options);
  const hide = (text: string) => code_names.reduce((rest, name) => rest.replaceAll(name, "[a project]"), text);

  return {
    user_input: ({ content }) => ({
      action: "rewrite",
      subject: {
        content: content.map((block) => (block.type === "text" ? { ...block, text: hide(block.text) } : block)),
      },
    }),

    before_tool({ name, input }) {
      if (name !== "refund") return undefined;
      if (typeof input.amount !== "number") return { action: "block", reason: "a refund needs an amount" };
      return input.amount > refund_max ? { action: "ask", reason: `the refund is over ${refund_max}` } : undefined;
    },
  };
};

export default houseRules;
