import { pipeline } from "node:stream/promises";
import type { QueryOf } from "../client/contracts.ts";
import type { AuditRecord, Break } from "../protocol/audit.ts";
import { causeOf, codeOf, OperatorError } from "../protocol/errors.ts";
import { connect } from "./connect.ts";
import { printTable } from "./identity.ts";
import type { DataOptions } from "./options.ts";
import { note } from "./terminal.ts";

/** `drover audit` and `drover verify`. */

interface AuditOptions extends DataOptions, Partial<Record<Filter, string>> {
  readonly type?: QueryOf<"GET", "/drover/v1/audit">["types"];
  readonly limit?: string;
  readonly export?: "jsonl" | "csv";
}
type Filter =
  "session" | "agent" | "key" | "actor" | "endUser" | "tool" | "host" | "rule" | "outcome" | "since" | "until";

export async function audit(options: AuditOptions): Promise<number> {
  const { actor, tool, host, rule, outcome } = options;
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
  if (options.export) {
    const { body } = await client.fetch("GET", "/drover/v1/audit/export", {
      query: { ...filters, format: options.export },
    });
    await pipeline(body ?? [], process.stdout, { end: false }).catch((error: unknown) => {
      if (codeOf(error) !== "EPIPE") throw new OperatorError(`The export is not complete: ${causeOf(error)}.`);
    });
    return 0;
  }
  const limit = options.limit === undefined ? undefined : Number(options.limit);
  const { data, next_page } = await client.get("/drover/v1/audit", { query: { ...filters, limit } });
  printTable(["SEQ", "TIME", "TYPE", "ACTOR", "USER", "SESSION", "WHAT"], data.toReversed().map(rowOf));
  if (next_page) note("There are earlier records. --limit shows more, and --export all.");
  return 0;
}

function rowOf(record: AuditRecord): string[] {
  const { seq, at, type, actor, end_user, pseudonym, session_id, tool, host, subject, outcome, rule, detail } = record;
  const what = [detail?.route, tool, host, subject !== session_id && subject, outcome, rule && `(${rule})`];
  return [`${seq}`, at, type, actor, end_user ?? pseudonym ?? "-", session_id ?? "-", what.filter(Boolean).join(" ")];
}

export async function verify(options: DataOptions & { head?: string }): Promise<number> {
  await using client = connect(options);
  const { break: found, head, checked } = await client.get("/drover/v1/verify", { query: { head: options.head } });
  if (found) throw new OperatorError(describe(found));
  const { records, entries, sessions } = checked;
  note(`All is whole. Records: ${records}. Sessions: ${sessions}. Entries: ${entries}. Keep this head elsewhere:`);
  console.log(head);
  return 0;
}

function describe({ session_id, seq, problem }: Break): string {
  const place = session_id ? `Entry ${seq} of session ${session_id}` : `Record ${seq} of the audit trail`;
  if (problem === "missing") return `${place} is missing.`;
  if (problem === "changed") return `${place} has been changed.`;
  return `${place} does not have the hash that was noted for it: the chain has been rewritten there or before.`;
}
