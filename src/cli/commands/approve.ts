import { findApproval, settle, showApproval } from "../approval.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { note, printJson } from "../terminal.ts";

export default inTenant(
  command("approve", {
    summary: "allow a call, answer a question, or resume a suspended session",
    details: "It needs a running server.",
    examples: ["approve APPROVAL", 'approve APPROVAL --answer "Use the staging database"'],
  }),
)
  .argument("<id>", "an id from `drover approvals`, or that of a session in which just one thing waits", filled)
  .option("--answer <text>", "the answer to a question", filled)
  .option("--json", "print what was approved")
  .action(action(approve));

async function approve(id: string, options: Options & { answer?: string }): Promise<void> {
  await using client = connect({ ...options, needsRunningServer: true });
  const approval = await findApproval(client, id);
  await settle(client, approval, options.answer ? { result: "answer", text: options.answer } : { result: "allow" });
  if (options.json) return printJson(approval);
  showApproval(approval, note);
  note(options.answer ? "Answered." : "Approved.", "green");
}
