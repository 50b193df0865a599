import { label, revealed } from "../../host/escape.ts";
import type { FileDiff } from "../../protocol/sandbox.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options } from "../options.ts";
import { note, print, printJson, printPatch } from "../terminal.ts";

export default inTenant(
  command("diff", {
    summary: "show how a session's workspace differs between two events",
    examples: ["diff SESSION", "diff SESSION FROM TO > change.patch"],
  }),
)
  .argument("<session>", "a session's id", id)
  .argument("[from]", "an event's id (default: before the session had changed anything)")
  .argument("[to]", "an event's id (default: the latest)")
  .option("--sandbox <name>", "which of the session's sandboxes (default: main)")
  .option("--json", "print each path's change and patch")
  .action(action(diff));

async function diff(
  session: string,
  from: string | undefined,
  to: string | undefined,
  options: Options & { sandbox?: string },
): Promise<void> {
  await using client = connect({ ...options, waitsOnSessions: true });
  const query = { from, to, sandbox: options.sandbox };
  const report = await client.get("/drover/v1/sessions/:session/diff", { params: { session }, query });
  if (options.json) return printJson(report);
  for (const file of report.data) {
    print(label(headingOf(file)), "bold");
    if (!file.patch) continue;
    // Into a file or a pipe it goes byte for byte, so that it can be applied.
    if (process.stdout.isTTY) printPatch(revealed(file.patch.replaceAll("\r\n", "\n")).replace(/\n$/, "").split("\n"));
    else process.stdout.write(file.patch);
  }
  if (report.omitted > 0) note(`${report.omitted} more paths differ.`, "yellow");
}

function headingOf({ status, path, before, after }: FileDiff): string {
  const describe = (side: NonNullable<FileDiff["before"]>) => {
    if (side.type === "link") return `link to ${side.target}`;
    return side.type === "file" ? `${side.mode}, ${side.size_bytes} bytes` : `${side.type} ${side.mode}`;
  };
  return `${status} ${path} (${[before, after].flatMap((side) => (side ? describe(side) : [])).join(" → ")})`;
}
