import { label, revealed } from "../host/escape.ts";
import type { Approval } from "../protocol/approvals.ts";
import { OperatorError } from "../protocol/errors.ts";
import type { AcceptedEvent, EarlierAnswer } from "../protocol/events.ts";
import type { JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import type { Client } from "./client.ts";
import { duration, grouped } from "./format.ts";
import type { Say } from "./terminal.ts";

/** Finding, showing and answering what a session wants of a person. */

export function listApprovals(client: Client, filter: { session_id?: string; agent_id?: string } = {}) {
  return Array.fromAsync(client.list("/drover/v1/approvals", { query: { ...filter, limit: limits.pageSizeMax } }));
}

/** A session's id stands for its approval, if it has just one. */
export async function findApproval(client: Client, id: string): Promise<Approval> {
  const isSession = id.startsWith("sesn_");
  const waiting = await listApprovals(client, isSession ? { session_id: id } : {});
  const named = waiting.filter((each) => each.id === id);
  const [found, ...others] = isSession && named.length === 0 ? waiting : named;
  if (!found)
    throw new OperatorError(
      `Nothing waits under ${id}. It may have been answered, or have expired: see \`drover approvals\`.`,
    );
  if (others.length > 0)
    throw new OperatorError(
      `Several wait under ${id}. Name one of those that \`drover approvals\` lists for the session.`,
    );
  return found;
}

export const optionsOf = ({ input }: Approval): string[] =>
  Array.isArray(input?.options) ? input.options.filter((option) => typeof option === "string") : [];

/**
 * Shows all that is to be decided. Nothing is cut or hidden, and each line that the model wrote stands behind a bar,
 * so that none can pass for ours. What we know comes last, where no argument can push it off the screen.
 */
export function showApproval(approval: Approval, say: Say): void {
  const { kind, during, rule, reason, marks, expires_at } = approval;
  const body = [
    ...(kind === "question" ? questionOf(approval) : argumentsOf(approval.input)),
    ...(during ? [`during a call of ${during.tool}:`, ...argumentsOf(during.input)] : []),
  ].flatMap((text) => revealed(text).split("\n"));
  const size = body.join("").length;
  const facts = {
    size:
      (body.length > limits.excerptLinesMax || size > limits.excerptLinesMax * limits.excerptLineCharsMax) &&
      `${grouped(body.length)} lines above, ${grouped(size)} characters`,
    rule,
    reason,
    source: marks.length > 0 && `${marks.join(", ")} (untrusted)`,
    expires: expires_at && `in ${duration(Math.max(0, Date.parse(expires_at) - Date.now()))}`,
  };
  say(label(headingOf(approval)), ["bold", "yellow"]);
  for (const line of body) say(`  │ ${line}`);
  for (const [name, value] of Object.entries(facts)) if (value) say(`  ${`${name}:`.padEnd(9)}${label(value)}`);
}

function headingOf({ kind, tool, agent: { name } }: Approval): string {
  if (kind === "question") return `${name} asks`;
  if (kind === "suspension") return `${name} is suspended`;
  return kind === "write" ? `${name} wants to write with a credential` : `${name} wants to call ${tool}`;
}

function questionOf(approval: Approval): string[] {
  const { question } = approval.input ?? {};
  if (typeof question !== "string") return argumentsOf(approval.input);
  return [question, ...optionsOf(approval).map((option, index) => `${index + 1}. ${option}`)];
}

/** The further lines of a value are indented, so that none can pass for another argument. */
function argumentsOf(input: JsonObject | null): string[] {
  return Object.entries(input ?? {}).map(([name, value]) => {
    const text = typeof value === "string" && value ? value : JSON.stringify(value, null, 2);
    return `${label(name)}:${text.includes("\n") ? `\n${text}`.replaceAll("\n", "\n  ") : ` ${text}`}`;
  });
}

export type Verdict =
  | { readonly result: "allow" }
  | { readonly result: "deny"; readonly reason?: string }
  | { readonly result: "answer"; readonly text: string };

/** The server accepts an answer that has lost a race, and does nothing with it. */
export class LateAnswer extends OperatorError {
  constructor({ outcome, key_id, key_name }: EarlierAnswer) {
    const deeds = { allow: "approved", deny: "denied", answered: "answered" };
    const first =
      outcome === "closed"
        ? "it had been interrupted or rewound, or had expired"
        : `${label(key_name ?? key_id ?? "someone")} had already ${deeds[outcome]} it`;
    super(`Your answer came too late, and changed nothing: ${first}.`);
  }
}

/** Resolves to the id of the event that was sent, if the answer counts. Resuming sends none. */
export async function settle(client: Client, approval: Approval, verdict: Verdict): Promise<string | undefined> {
  const sent = await sendVerdict(client, approval, verdict);
  if (sent?.drover?.earlier) throw new LateAnswer(sent.drover.earlier);
  return sent?.id;
}

async function sendVerdict(client: Client, approval: Approval, verdict: Verdict): Promise<AcceptedEvent | undefined> {
  const { id, kind } = approval;
  const session = approval.session.id;
  if (kind === "question") {
    if (verdict.result === "allow") throw new OperatorError(`${id} is a question: give the answer with --answer.`);
    const is_error = verdict.result === "deny";
    const text = is_error ? `The user declined to answer. ${verdict.reason ?? ""}`.trim() : verdict.text;
    const content = [{ type: "text" as const, text }];
    return client.send(session, { type: "user.custom_tool_result", custom_tool_use_id: id, content, is_error });
  }
  if (verdict.result === "answer") throw new OperatorError(`${id} is no question, so it takes no --answer.`);
  if (kind !== "suspension") {
    const deny_message = verdict.result === "deny" ? verdict.reason : undefined;
    return client.send(session, {
      type: "user.tool_confirmation",
      tool_use_id: id,
      result: verdict.result,
      deny_message,
    });
  }
  if (verdict.result === "deny")
    throw new OperatorError(
      `A session stays suspended until it is approved. To end it: drover stop --terminate ${session}`,
    );
  await client.post("/drover/v1/sessions/:session/resume", { params: { session } });
  return undefined;
}
