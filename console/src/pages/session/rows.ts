import type { Entry, FactOf, ResultBlock, ToolResult } from "drover/client";
import { type Note, noteOf } from "./notes.ts";

/**
 * The fold from a stretch of the log to the rows that show it. It is pure, and grows at either end: however a log is
 * cut into pages, the rows are the same. A row that has not changed keeps its identity, and so is not drawn again.
 */

type Call = Extract<FactOf<"model.replied">["parts"][number], { type: "tool_call" }>;

interface Place {
  /** Unique among the rows. */
  readonly key: string;
  /** What the timeline knows it by. */
  readonly event: string;
  readonly seq: number;
  readonly at: number;
  readonly actor: string;
  /** A rewind has gone back past it. */
  readonly isUndone?: boolean;
}

export interface CallRow extends Place {
  readonly type: "call";
  readonly call: Pick<Call, "name" | "input" | "runner" | "mcp" | "permission" | "rule" | "reason">;
  readonly verdict?: { readonly isAllowed: boolean; readonly actor: string };
  readonly startedAt?: number;
  readonly deferredUntil?: number;
  readonly result?: ToolResult & {
    readonly seq: number;
    readonly at: number;
    /** Set if a client gave the result. */
    readonly actor?: string;
    readonly marks?: readonly string[];
  };
  /** A rewind has gone back to before its result, or the session has ended without one. */
  readonly isCutShort?: boolean;
}

export interface NoteRow extends Place {
  readonly type: "note";
  readonly note: Note;
  /** For a rewind, the position that it goes back to. */
  readonly to?: number;
  /** No call that was open before it gets a result. */
  readonly endsCalls: boolean;
}

export type Row =
  | (Place & { readonly type: "user"; readonly content: readonly ResultBlock[] })
  | (Place & { readonly type: "text" | "reasoning"; readonly text: string })
  | (Place & { readonly type: "mail"; readonly mail: FactOf<"thread.mailed"> })
  | CallRow
  | NoteRow;

/** What the newest entries say of the session. A field is absent if the stretch does not say. */
interface Latest {
  /** The model's request that is under way. */
  readonly request?: { readonly id: string; readonly seq: number; readonly isSummary: boolean } | null;
  readonly isPaused?: boolean;
  readonly stop?: FactOf<"thread.stopped">["stop"]["reason"] | null;
}

export interface Conversation {
  readonly rows: readonly Row[];
  /** Entries about calls that were made before the stretch begins. */
  readonly loose: readonly Entry[];
  readonly latest: Latest;
}

export const noConversation: Conversation = { rows: [], loose: [], latest: {} };

/** `entries` follow the stretch. */
export function withNewer(before: Conversation, entries: readonly Entry[]): Conversation {
  if (entries.length === 0) return before;
  const [rows, loose, latest] = [[...before.rows], [...before.loose], { ...before.latest }];
  for (const entry of entries) {
    rows.push(...rowsOf(entry));
    Object.assign(latest, latestIn(entry));
    const [id, news] = newsOfCall(entry) ?? [];
    if (!id) continue;
    const index = rows.findLastIndex(({ key }) => key === id);
    const row = rows[index];
    if (row?.type === "call") rows[index] = { ...row, ...news };
    else loose.push(entry);
  }
  return { rows: entries.some(endsCalls) ? withUndone(rows) : rows, loose, latest };
}

/** `entries` come just before the stretch. */
export function withOlder(after: Conversation, entries: readonly Entry[]): Conversation {
  const { rows, loose, latest } = withNewer(noConversation, [...entries, ...after.loose]);
  return { rows: withUndone([...rows, ...after.rows]), loose, latest: { ...latest, ...after.latest } };
}

const endsCalls = ({ fact }: Entry) => fact.type === "session.rewound" || fact.type === "session.archived";

function rowsOf(entry: Entry): Row[] {
  const { id, seq, at, actor, fact } = entry;
  const place = { key: id, event: id, seq, at, actor };
  switch (fact.type) {
    case "user.message":
      return [{ ...place, type: "user", content: fact.content }];
    case "user.define_outcome":
      return [
        {
          ...place,
          type: "user",
          content: [{ type: "text", text: `${fact.description}\n\nRubric:\n${fact.rubric.content}` }],
        },
      ];
    case "thread.mailed":
      return [{ ...place, type: "mail", mail: fact }];
    case "model.replied":
    case "harness.replied":
      return fact.parts.flatMap((part, index): Row[] => {
        if (part.type === "tool_call") return [{ ...place, key: part.id, event: part.id, type: "call", call: part }];
        return part.text.trim() ? [{ ...place, key: `${id} ${index}`, type: part.type, text: part.text }] : [];
      });
    case "tool.held": {
      // The API asks about a request at the proxy as about a call of this name.
      const asked = { name: "credentialed_write", input: fact.write, rule: "untrusted", reason: fact.reason };
      return [{ ...place, type: "call", call: { ...asked, runner: "sandbox", permission: "ask" } }];
    }
    default: {
      const note = noteOf(entry);
      const to = fact.type === "session.rewound" ? fact.to : undefined;
      return note ? [{ ...place, type: "note", note, to, endsCalls: endsCalls(entry) }] : [];
    }
  }
}

function newsOfCall({ fact, seq, at, actor }: Entry): [id: string, Partial<CallRow>] | undefined {
  switch (fact.type) {
    case "user.tool_confirmation":
      return [fact.tool_use_id, { verdict: { isAllowed: fact.result === "allow", actor } }];
    case "tool.started":
      return [fact.call_id, { startedAt: at, deferredUntil: undefined }];
    case "tool.deferred":
      return [fact.call_id, { startedAt: undefined, deferredUntil: fact.until }];
    case "tool.finished":
      return [fact.call_id, { result: { ...fact.result, seq, at, marks: fact.marks } }];
    case "tool.released":
      return [fact.hold_id, { result: { content: [], is_error: !fact.allowed, seq, at } }];
    case "user.tool_result":
    case "user.custom_tool_result":
      return [
        fact.type === "user.tool_result" ? fact.tool_use_id : fact.custom_tool_use_id,
        { result: { content: fact.content ?? [], is_error: !!fact.is_error, seq, at, actor } },
      ];
    default:
      return undefined;
  }
}

function latestIn({ id, seq, fact }: Entry): Latest {
  switch (fact.type) {
    case "model.requested":
      return { request: { id, seq, isSummary: !!fact.summarises } };
    case "model.replied":
    case "model.summarised":
    case "model.failed":
      return { request: null };
    case "session.paused":
    case "session.suspended":
    case "session.stepped":
      return { isPaused: true };
    case "session.resumed":
    case "session.forked":
      return { isPaused: false };
    case "thread.started":
    case "session.rewound":
      return { stop: null };
    case "thread.stopped":
      return { stop: fact.stop.reason };
    default:
      return {};
  }
}

/** Walks back from the end, where a rewind skips to the position that it names. One that is itself skipped has no say. */
function withUndone(rows: readonly Row[]): Row[] {
  let [through, hasEnded] = [Infinity, false];
  const marked = (row: Row): Row => {
    const isUndone = row.seq > through;
    const isCutShort = row.type === "call" && (row.result ? !isUndone && row.result.seq > through : hasEnded);
    if (row.type === "note") hasEnded ||= row.endsCalls;
    if (row.type === "note" && !isUndone) through = row.to ?? through;
    if (isUndone === !!row.isUndone && isCutShort === (row.type === "call" && !!row.isCutShort)) return row;
    return row.type === "call" ? { ...row, isUndone, isCutShort } : { ...row, isUndone };
  };
  return rows.toReversed().map(marked).reverse();
}
