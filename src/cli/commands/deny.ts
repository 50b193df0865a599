import { findApproval, settle, showApproval } from "../approval.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { note, printJson } from "../terminal.ts";

export default inTenant(
  command("deny", {
    summary: "refuse a call, or decline a question",
    details: "The agent is told, and its turn goes on. It needs a running server.",
    examples: ['deny APPROVAL --reason "Not on a Friday"'],
  }),
)
  .argument("<id>", "an id from `drover approvals`, or that of a session in which just one thing waits", filled)
  .option("--reason <text>", "what to tell the agent", filled)
  .option("--json", "print what was denied")
  .action(action(deny));

async function deny(id: string, options: Options & { reason?: string }): Promise<void> {
  await using client = connect({ ...options, needsRunningServer: true });
  const approval = await findApproval(client, id);
  await settle(client, approval, { result: "deny", reason: options.reason });
  if (options.json) return printJson(approval);
  showApproval(approval, note);
  note("Denied.", "red");
}
