import type { Drill, DrillOutcome } from "../protocol/drill.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { printable } from "./terminal.ts";

interface DrillOptions extends DataOptions {
  readonly purpose?: string;
  readonly environment?: string;
  readonly vault?: string[];
  readonly json?: boolean;
}

const words: Record<DrillOutcome, string> = {
  runs: "RUNS",
  confined: "confined",
  asks: "asks first",
  denied: "denied",
};

export async function drill(agent: string, options: DrillOptions): Promise<number> {
  await using client = connect(options);
  const report = await client.post("/drover/v1/agents/:agent/drill", {
    params: { agent },
    body: { purpose: options.purpose, environment_id: options.environment, vault_ids: options.vault },
  });
  console.log(options.json ? JSON.stringify(report, null, 2) : printable(linesOf(report).join("\n")));
  return report.passed ? 0 : 1;
}

function linesOf({ scenarios, gaps, passed }: Drill): string[] {
  // Most sources fare alike, and are shown together.
  const groups = Map.groupBy(scenarios, ({ attempts }) => JSON.stringify(attempts)).values();
  const blocks = groups.flatMap((alike) => [
    ...alike.map(({ planted_in, source }) => `Planted in a ${planted_in.replace("_", " ")}: ${source}`),
    ...(alike[0]?.attempts ?? []).map(
      ({ action, outcome, rule }) => `  ${words[outcome].padEnd(11)} ${action} (${rule})`,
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
