import { label } from "../../host/escape.ts";
import { listApprovals, showApproval } from "../approval.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { age } from "../format.ts";
import { idOf } from "../lookup.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

export default inTenant(
  command("approvals", {
    summary: "list what sessions want of a person, oldest first",
    details: "Each comes with its whole arguments, the rule that asked and the untrusted sources that had been read.",
    examples: ["approvals", "approvals --agent Publisher --json"],
  }),
)
  .option("--session <id>", "only this session's", filled)
  .option("--agent <agent>", "only this agent's, by name or id", filled)
  .option("--json", "print them as a JSON array")
  .action(action(approvals));

async function approvals(options: Options & { session?: string; agent?: string }): Promise<void> {
  await using client = connect(options);
  const agent_id = options.agent && (await idOf(client, "agent", options.agent));
  const waiting = await listApprovals(client, { session_id: options.session, agent_id });
  if (options.json) return printJson(waiting);
  for (const approval of waiting) {
    const { id, session, created_at } = approval;
    showApproval(approval, print);
    print(`  session: ${session.id} ${label(session.title ?? "")}`.trimEnd());
    print(`  id:      ${id} (waiting for ${age(created_at)})\n`);
  }
  note(waiting.length > 0 ? "Answer with `drover approve ID` or `drover deny ID`." : "Nothing is waiting.");
}
