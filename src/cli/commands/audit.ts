import { InvalidArgumentError, Option } from "commander";
import type { QueryOf } from "../../client/contracts.ts";
import { inertJson, printable } from "../../host/escape.ts";
import type { AuditRecord } from "../../protocol/audit.ts";
import { timestamp } from "../../protocol/time.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { count, filled, inTenant, type Options } from "../options.ts";
import { note, printDownload, printJson, printTable } from "../terminal.ts";

type Filter =
  "session" | "agent" | "key" | "actor" | "endUser" | "tool" | "host" | "rule" | "outcome" | "since" | "until";

interface AuditOptions extends Options, Partial<Record<Filter, string>> {
  readonly type?: QueryOf<"GET", "/drover/v1/audit">["types"];
  readonly limit?: number;
  readonly export?: "jsonl" | "csv";
}

export default inTenant(
  command("audit", {
    summary: "show the latest records of the audit trail, or export them all",
    examples: ["audit --outcome deny --since 2026-01-31", "audit --export csv > trail.csv"],
  }),
)
  .option("--session <id>", "only this session's", filled)
  .option("--agent <id>", "only this agent's", filled)
  .option("--key <id>", "only of sessions that this key started", filled)
  .option("--actor <id>", "only what this key did", filled)
  .option("--end-user <name>", "only this end user's", filled)
  .option("--tool <name>", "only about this tool", filled)
  .option("--host <name>", "only about this host", filled)
  .option("--rule <name>", "only what this rule decided", filled)
  .option("--outcome <name>", "only with this outcome, such as deny", filled)
  .option("--type <type...>", "only of these types, such as call.decided")
  .option("--since <time>", "only from this time on", time)
  .option("--until <time>", "only before this time", time)
  .option("--limit <n>", "how many to show (default: 100)", count)
  .option("--json", "print them as a JSON array")
  .addOption(
    new Option("--export <format>", "write every record that fits")
      .choices(["jsonl", "csv"])
      .conflicts(["limit", "json"]),
  )
  .action(action(audit));

async function audit(options: AuditOptions): Promise<void> {
  const { actor, tool, host, rule, outcome, limit, export: format } = options;
  const filters = {
    actor,
    tool,
    host,
    rule,
    outcome,
    session_id: options.session,
    agent_id: options.agent,
    key_id: options.key,
    end_user: options.endUser,
    types: options.type,
    "created_at[gte]": options.since,
    "created_at[lt]": options.until,
  };
  await using client = connect(options);
  if (format) {
    const reply = await client.fetch("GET", "/drover/v1/audit/export", { query: { ...filters, format } });
    // CSV has no escapes, and a file or a pipe must get the records as they are.
    const escaped = format === "jsonl" ? inertJson : process.stdout.isTTY ? printable : String;
    return await printDownload(reply, "The export", escaped);
  }
  const { data, next_page } = await client.get("/drover/v1/audit", { query: { ...filters, limit } });
  (options.json ? printJson : printRecords)(data.toReversed());
  if (next_page) note("There are earlier records. --limit shows more, and --export all.");
}

function printRecords(records: AuditRecord[]): void {
  printTable(records, {
    SEQ: ({ seq }) => seq,
    TIME: ({ at }) => at,
    TYPE: ({ type }) => type,
    ACTOR: ({ actor }) => actor,
    USER: ({ end_user, pseudonym }) => end_user ?? pseudonym,
    SESSION: ({ session_id }) => session_id,
    WHAT: ({ session_id, tool, host, subject, outcome, rule, detail }) =>
      [detail?.route, tool, host, subject !== session_id && subject, outcome, rule && `(${rule})`]
        .filter(Boolean)
        .join(" "),
  });
}

function time(text: string): string {
  const at = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : Number.NaN;
  if (Number.isNaN(at)) throw new InvalidArgumentError("It must be a date or a time, as in 2026-01-31T09:00Z.");
  return timestamp(at);
}
