import { Option } from "commander";
import { messageOf, OperatorError } from "../../protocol/errors.ts";
import { type Isolation, isolations } from "../../protocol/sandbox.ts";
import { action, command } from "../command.ts";
import { printFindings } from "../findings.ts";
import { note } from "../terminal.ts";

export default command("setup", {
  summary: "install the programs that sandboxes need, and try a sandbox",
  examples: ["setup", "setup --sandbox gvisor"],
})
  .addOption(new Option("--sandbox <name>", "also install what this driver needs").choices(isolations))
  .option("--volumes", "also install what volumes need")
  .option("--json", "print the findings as a JSON array")
  .action(action(setup));

async function setup({
  sandbox = "bubblewrap",
  volumes,
  json,
}: {
  sandbox?: Isolation;
  volumes?: boolean;
  json?: boolean;
}): Promise<number> {
  const { installDriver, installSandbox } = await import("../setup.ts");
  await installSandbox(process.env);
  await installDriver(sandbox, process.env, note).catch((error: unknown) => {
    throw new OperatorError(messageOf(error));
  });
  const { examineDriver, examineSandbox } = await import("../examine.ts");
  const findings = [await examineSandbox(process.env)];
  if (sandbox !== "bubblewrap") findings.push(await examineDriver(process.env, sandbox));
  if (volumes) {
    const { examineVolumes, installVolumes } = await import("../volumes.ts");
    await installVolumes(process.env, note);
    findings.push(examineVolumes(process.env));
  }
  return printFindings(findings, { json });
}
