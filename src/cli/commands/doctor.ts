import { action, command } from "../command.ts";
import { printFindings } from "../findings.ts";
import { type Options, withData } from "../options.ts";

export default withData(
  command("doctor", {
    summary: "say what works on this host, and how to mend what does not",
    details: "It exits with 1 if anything fails.",
    examples: ["doctor", "doctor --model default"],
  }),
)
  .option("--model <name>", "also make a real round trip, with a tool call, to this model")
  .option("--json", "print the findings as a JSON array")
  .action(action(doctor));

async function doctor(options: Options & { model?: string }): Promise<number> {
  const { examineHost } = await import("../examine.ts");
  return printFindings(await examineHost(options), options);
}
