import { pipeline } from "node:stream/promises";
import type { AuditRecord, Break, Verification } from "../protocol/audit.ts";
import { causeOf, codeOf, OperatorError } from "../protocol/errors.ts";
import { connect } from "./connect.ts";
import { printTable } from "./identity.ts";
import type { DataOptions } from "./options.ts";
import { note } from "./terminal.ts";

/** `drover audit` and `drover verify`. */

const parameters = {
  session: "session_id",
  agent: "agent_id",
  key: "key_id",
  actor: "actor",
  endUser: "end_user",
  tool: "tool",
  host: "host",
  rule: "rule",
  outcome: "outcome",
  since: "created_at[gte]",
  until: "created_at[lt]",
  limit: "limit",
  export: "format",
} as const;

type AuditOptions = DataOptions & Partial<Record<keyof typeof parameters, string>> & { readonly type?: string[] };

export async function audit(options: AuditOptions): Promise<number> {
  const query = new URLSearchParams((options.type ?? []).map((type): [string, string] => ["types[]", type]));
  for (const [option, parameter] of Object.entries(parameters)) {
    const value = options[option as keyof typeof parameters];
    if (value !== undefined) query.set(parameter, value);
  }
  await using client = connect(options);
  if (options.export) {
    const { body } = await client.request("GET", `/drover/v1/audit/export?${query.toString()}`);
    await pipeline(body ?? [], process.stdout, { end: false }).catch((error: unknown) => {
      if (codeOf(error) !== "EPIPE") throw new OperatorError(`The export is not complete: ${causeOf(error)}.`);
    });
    return 0;
  }
  const reply = await client.request("GET", `/drover/v1/audit?${query.toString()}`);
  const { data, next_page } = (await reply.json()) as { data: AuditRecord[]; next_page: string | null };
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
  const query = new URLSearchParams({ head: options.head ?? "" });
  const reply = await client.request("GET", `/drover/v1/verify?${query.toString()}`);
  const { break: found, head, checked } = (await reply.json()) as Verification;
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
