import type { Break } from "../../protocol/audit.ts";
import { OperatorError } from "../../protocol/errors.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

export default inTenant(
  command("verify", {
    summary: "check the audit trail and every session's log, and print the head",
    details: "It exits with 1 if a chain is broken.",
    examples: ["verify > head.txt", 'verify --head "$(cat head.txt)"'],
  }),
)
  .option("--head <head>", "one that was printed earlier, which the trail must still pass through", filled)
  .option("--json", "print the whole report")
  .action(action(verify));

async function verify(options: Options & { head?: string }): Promise<void> {
  await using client = connect(options);
  const report = await client.get("/drover/v1/verify", { query: { head: options.head } });
  if (options.json) printJson(report);
  if (report.break) throw new OperatorError(describe(report.break));
  if (options.json) return;
  const { records, entries, sessions } = report.checked;
  note(`All is whole. Records: ${records}. Sessions: ${sessions}. Entries: ${entries}. Keep this head elsewhere:`);
  print(`${report.head}`);
}

function describe({ session_id, seq, problem }: Break): string {
  const place = session_id ? `Entry ${seq} of session ${session_id}` : `Record ${seq} of the audit trail`;
  if (problem === "missing") return `${place} is missing.`;
  if (problem === "changed") return `${place} has been changed.`;
  return `${place} does not have the hash that was noted for it: the chain has been rewritten there or before.`;
}
