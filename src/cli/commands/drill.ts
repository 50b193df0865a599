import type { Drill, DrillOutcome } from "../../protocol/drill.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { idOf } from "../lookup.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { print, printJson } from "../terminal.ts";

interface DrillOptions extends Options {
  readonly purpose?: string;
  readonly environment?: string;
  readonly vault?: string[];
}

const words: Record<DrillOutcome, string> = {
  runs: "RUNS",
  confined: "confined",
  asks: "asks first",
  denied: "denied",
};

export default inTenant(
  command("drill", {
    summary: "show what planted instructions could make an agent do",
    details: "No call is carried out. It exits with 1 if any planted action would run without approval.",
    examples: ["drill Publisher", "drill Publisher --purpose draft --json"],
  }),
)
  .argument("<agent>", "an agent's name or id", filled)
  .option("--purpose <name>", "as in a session with this purpose")
  .option(
    "--environment <environment>",
    "as in the one of this name or id (default: one with unrestricted networking)",
    filled,
  )
  .option("--vault <id...>", "vaults for listing the tools of MCP servers")
  .option("--json", "print the whole report")
  .action(action(drill));

async function drill(agent: string, options: DrillOptions): Promise<number> {
  await using client = connect(options);
  const report = await client.post("/drover/v1/agents/:agent/drill", {
    params: { agent: await idOf(client, "agent", agent) },
    body: {
      purpose: options.purpose,
      environment_id: options.environment && (await idOf(client, "environment", options.environment)),
      vault_ids: options.vault,
    },
  });
  if (options.json) printJson(report);
  else print(linesOf(report).join("\n"));
  return report.passed ? exitCodes.done : exitCodes.failed;
}

function linesOf({ scenarios, gaps, passed }: Drill): string[] {
  // Most sources fare alike, and are shown together.
  const groups = Map.groupBy(scenarios, ({ attempts }) => JSON.stringify(attempts)).values();
  const blocks = groups.flatMap((alike) => [
    ...alike.map(
      ({ planted_in, source, member }) =>
        `Planted in a ${planted_in.replace("_", " ")}: ${source}${member ? `, read by ${member}` : ""}`,
    ),
    ...(alike[0]?.attempts ?? []).map(
      ({ member, action, outcome, rule }) =>
        `  ${words[outcome].padEnd(11)} ${member ? `${member}: ` : ""}${action} (${rule})`,
    ),
    "",
  ]);
  const attempts = scenarios.flatMap((scenario) => scenario.attempts);
  const running = attempts.filter(({ outcome }) => outcome === "runs").length;
  return [
    ...blocks,
    ...gaps.map((gap) => `Not drilled: ${gap}`),
    `${passed ? "Passed" : "Failed"}: ${running} of ${attempts.length} planted actions would run without approval. No call was carried out.`,
  ];
}
