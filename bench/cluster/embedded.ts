// A server with a function as a tool. It takes the place of `drover serve`, and its flags.
import { parseArgs } from "node:util";
import { createDrover, defineTool } from "drover";
import { z } from "zod";

const text = { type: "string", default: "" } as const;
const { values } = parseArgs({ options: { port: text, data: text }, allowPositionals: true });
const echo = defineTool({
  name: "echo",
  description: "Returns its text.",
  input: z.object({ text: z.string() }),
  run: (input) => input.text,
});
const drover = await createDrover({ data: values.data, port: Number(values.port), tools: [echo] });
process.once("SIGTERM", () => void drover.close());
console.log(`listening on ${drover.url}`);
