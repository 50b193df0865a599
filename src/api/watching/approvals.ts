import type { Approval, ApprovalPage } from "../../protocol/approvals.ts";
import { type Fact, isReply } from "../../protocol/entries.ts";
import { entryIdOf } from "../../protocol/ids.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { timestamp } from "../../protocol/time.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { findEntry } from "../../store/log.ts";
import { countApprovals, listApprovals } from "../../store/sessions/approvals.ts";
import { findSessions, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import type { ApprovalRow } from "../../store/tables/lists.ts";
import { byAgeQuery, id, order, pageOfRows } from "../query.ts";
import { route } from "../route.ts";
import { agentsInView } from "./agents.ts";

type Details = Partial<Pick<Approval, "tool" | "input" | "during" | "rule" | "reason" | "marks">>;
type FindFact = (eventId: string) => Promise<Fact | undefined>;

/** The calls of one reply share their entry, which is read once. */
function factsOf(reader: Reader, session: SessionRecord): FindFact {
  const read = new Map<string, Fact | undefined>();
  return async (eventId) => {
    const entryId = entryIdOf(eventId);
    if (!read.has(entryId)) read.set(entryId, (await findEntry(reader, session, eventId))?.fact);
    return read.get(entryId);
  };
}

async function findCall(findFact: FindFact, callId: string): Promise<ToolCall | undefined> {
  const fact = await findFact(callId);
  if (!isReply(fact)) return undefined;
  return fact.parts.filter((part) => part.type === "tool_call").find((call) => call.id === callId);
}

/** Undefined if the session has gone on, or has been deleted, since the row was read. */
async function detailsOf(row: ApprovalRow, session: SessionRecord, findFact: FindFact): Promise<Details | undefined> {
  if (row.kind === "suspension") return session.progress.suspension ?? undefined;
  const held = await findFact(row.id);
  const call = await findCall(findFact, held?.type === "tool.held" ? held.call_id : row.id);
  if (!call) return undefined;
  const { name: tool, input, rule, reason = null } = call;
  if (held?.type !== "tool.held") return row.kind === "question" ? { tool, input } : { tool, input, rule, reason };
  const during = { id: call.id, tool, input };
  return {
    tool: "credentialed_write",
    input: held.write,
    during,
    rule: "untrusted",
    reason: held.reason,
    marks: held.marks,
  };
}

function approvalOf(row: ApprovalRow, { id, end_user, settings }: SessionRecord, details: Details): Approval {
  return {
    type: "approval",
    id: row.id,
    kind: row.kind,
    session: { id, title: settings.title, end_user },
    agent: { id: settings.agent.id, name: settings.agent.name },
    tool: null,
    input: null,
    during: null,
    rule: null,
    reason: null,
    ...details,
    marks: withMarks(JSON.parse(row.marks) as Mark[], details.marks),
    created_at: timestamp(row.created_at),
    expires_at: timestamp(row.expires_at),
  };
}

async function approvalsFrom(reader: Reader, tenant: string, rows: readonly ApprovalRow[]): Promise<Approval[]> {
  const bySession = Map.groupBy(rows, (row) => row.session_id);
  const made = new Map<ApprovalRow, Approval>();
  for (const session of await findSessions(reader, tenant, [...bySession.keys()])) {
    const findFact = factsOf(reader, session);
    for (const row of bySession.get(session.id) ?? []) {
      const details = await detailsOf(row, session, findFact);
      if (details) made.set(row, approvalOf(row, session, details));
    }
  }
  return rows.flatMap((row) => made.get(row) ?? []);
}

export const approvalRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/approvals",
    summary: "List what sessions want of a person, oldest first",
    query: byAgeQuery
      .pick({ limit: true, page: true })
      .extend({ order: order.default("asc"), session_id: id.optional(), agent_id: id.optional() }),
    async handle(call): Promise<ApprovalPage> {
      const { store, tenant, query, now } = call;
      const filter = { sessionId: query.session_id, agentIds: agentsInView(call, query.agent_id), now };
      const page = await pageOfRows(query, (listing) => listApprovals(store, tenant, filter, listing));
      const data = await approvalsFrom(store, tenant, page.data);
      return { ...page, data, total: await countApprovals(store, tenant, filter) };
    },
  }),
];
