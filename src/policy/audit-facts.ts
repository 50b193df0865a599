import type { AuditFact } from "../protocol/audit.ts";
import type { EgressRecord } from "../protocol/egress.ts";
import type { Entry, Fact, Reply } from "../protocol/entries.ts";
import { answeredId, type Input } from "../protocol/inputs.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Settings } from "../protocol/settings.ts";
import { clip } from "../protocol/text.ts";
import type { CredentialedWrite } from "../protocol/trust.ts";
import { isRunOutside } from "../session/tools/tool.ts";

/**
 * What the audit trail says of a session's log. Every field is picked by name, so that no input, output, reason, path
 * or query can come along by accident.
 */

interface OpenCall {
  readonly call_id: string;
  readonly thread: string;
  readonly tool?: string;
  readonly allowed: boolean;
  readonly started?: true;
  /** The id of the write that the proxy holds for it. */
  readonly hold?: string;
}

/** What a later entry's facts need to know of the earlier ones. */
export interface Carried {
  readonly calls: readonly OpenCall[];
  /** How many files have been mounted. That list only grows. */
  readonly files: number;
}

export const nothingCarried: Carried = { calls: [], files: 0 };

/** The longest name that DNS allows. */
const hostCharsMax = 253;

export function carriedAfter(carried: Carried, { id, thread, fact }: Pick<Entry, "id" | "thread" | "fact">): Carried {
  const { calls } = carried;
  const changing = (callId: string, change: Partial<OpenCall>) => ({
    ...carried,
    calls: calls.map((open) => (open.call_id === callId ? { ...open, ...change } : open)),
  });
  const closing = (callId: string) => ({ ...carried, calls: calls.filter((open) => open.call_id !== callId) });
  switch (fact.type) {
    case "session.created":
    case "session.forked":
    case "session.imported":
    case "session.updated":
      return { ...carried, files: fact.settings.files?.length ?? carried.files };
    case "model.replied":
    case "harness.replied":
      return {
        ...carried,
        calls: [
          ...calls.filter((open) => open.thread !== thread),
          ...callsOf(fact).map((call) => ({ ...named(call), thread, allowed: call.permission === "allow" })),
        ],
      };
    case "user.tool_confirmation":
      return changing(fact.tool_use_id, { allowed: fact.result === "allow" });
    case "tool.started":
      return changing(fact.call_id, { started: true });
    case "tool.held":
      return changing(fact.call_id, { hold: id });
    case "tool.finished":
      return closing(fact.call_id);
    case "user.custom_tool_result":
    case "user.tool_result":
      return closing(answeredId(fact));
    default:
      return carried;
  }
}

export function auditFactsOf(carried: Carried, fact: Fact): AuditFact[] {
  const open = (id: string) => carried.calls.find(({ call_id, hold }) => call_id === id || hold === id);
  const about = (id: string) => ({ call_id: open(id)?.call_id ?? id, tool: open(id)?.tool });
  switch (fact.type) {
    case "session.created":
    case "session.forked":
    case "session.imported": {
      const { agent, environment_id, vault_ids, purpose, forked_from, imported_from } = fact.settings;
      const detail = { agent_version: agent.version, environment_id, vault_ids, purpose };
      if (fact.type === "session.imported")
        return [{ type: "session.created", outcome: "imported", subject: imported_from?.session_id, detail }];
      return [{ type: fact.type, subject: forked_from?.session_id, detail }, ...mounted(carried, fact.settings)];
    }
    case "session.updated":
      return [
        { type: "session.controlled", outcome: "updated", detail: { fields: Object.keys(fact.settings) } },
        ...mounted(carried, fact.settings),
      ];
    case "session.archived":
    case "session.paused":
    case "session.stepped":
    case "session.resumed":
    case "session.rewound":
      return [{ type: "session.controlled", outcome: fact.type.slice("session.".length) }];
    case "session.suspended":
      return [{ type: fact.type, rule: fact.rule }];
    case "thread.created": {
      const { role, agent } = fact.spec;
      const saved = agent.type === "saved" && { agent_id: agent.id, agent_version: agent.version };
      return [{ type: fact.type, subject: fact.thread_id, detail: { role, ...saved } }];
    }
    case "thread.stopped": {
      const { stop } = fact;
      const detail = stop.reason === "failed" ? { error: stop.error.kind } : undefined;
      return [{ type: "turn.stopped", outcome: stop.reason, detail }];
    }

    case "user.message":
    case "user.define_outcome":
    case "system.message":
    case "user.interrupt":
      return [{ type: "event.received", outcome: fact.type }, ...inlined(fact)];
    case "user.tool_confirmation":
      return [{ type: "call.confirmed", ...about(fact.tool_use_id), outcome: fact.result }];
    case "user.custom_tool_result":
    case "user.tool_result":
      return [{ type: "call.finished", ...about(answeredId(fact)), outcome: outcomeOf(fact) }, ...inlined(fact)];

    case "model.replied":
    case "harness.replied":
      return callsOf(fact).map((call) => ({
        type: "call.decided",
        ...named(call),
        rule: call.rule,
        outcome: call.permission,
        detail: { runner: call.runner, mcp_server: call.mcp?.server },
      }));
    case "tool.held":
      return [{ type: "call.held", ...about(fact.call_id), ...written(fact.write) }];
    case "tool.deferred":
    case "delegation.parked":
      return hostsOf(fact.egress ?? []).map((requests) => ({ ...about(fact.call_id), ...requests }));
    case "tool.released":
      return [{ type: "call.released", ...about(fact.call_id), outcome: fact.allowed ? "allow" : "deny" }];
    case "tool.finished": {
      const call = about(fact.call_id);
      const { allowed, started } = open(fact.call_id) ?? {};
      // A client starts a call without the log's hearing of it.
      const unstarted = allowed && isRunOutside(fact.runner) ? "unknown" : "not_run";
      const outcome = started ? outcomeOf(fact.result) : unstarted;
      const detail = fact.marks && { untrusted: true };
      return [
        ...hostsOf(fact.egress ?? []).map((requests) => ({ ...call, ...requests })),
        { type: "call.finished", ...call, rule: fact.rule, outcome, detail },
      ];
    }

    case "tools.listed":
    case "cards.read":
      return hostsOf(fact.egress ?? []);

    case "interceptor.ruled":
      return [{ type: fact.type, rule: fact.rule, outcome: fact.action, detail: { point: fact.point } }];
    case "access.granted": {
      const { grant } = fact;
      if (grant.type === "write") return [];
      return [{ type: fact.type, ...(grant.type === "host" ? { host: grant.host } : { tool: grant.name }) }];
    }
    case "access.withdrawn":
      return [{ type: fact.type }];
    default:
      return [];
  }
}

function callsOf({ parts }: Reply): ToolCall[] {
  return parts.filter((part) => part.type === "tool_call");
}

/** A name that no tool is known to have is text that the model chose. */
function named({ id, name, policy }: ToolCall): Pick<OpenCall, "call_id" | "tool"> {
  return { call_id: id, tool: policy && name };
}

function outcomeOf({ is_error }: { is_error?: boolean | null }): string {
  return is_error ? "failed" : "succeeded";
}

function written({ method, url, credential }: CredentialedWrite): Partial<AuditFact> {
  return { host: URL.parse(url)?.hostname, detail: { methods: [method], credentials: [credential] } };
}

/** One fact for all that a call asked of a host with the same outcome. */
function hostsOf(egress: readonly EgressRecord[]): AuditFact[] {
  const groups = Map.groupBy(egress, ({ host, port, failure }) => `${host} ${port} ${!failure}`);
  return [...groups.values()].flatMap((records) =>
    records.slice(0, 1).map(({ host, port, failure }) => ({
      type: "host.requested",
      host: clip(host, hostCharsMax),
      outcome: failure ? "failed" : "succeeded",
      detail: {
        port,
        methods: [...new Set(records.map(({ method }) => method))],
        credentials: [...new Set(records.flatMap(({ credentials = [] }) => credentials))],
        requests: records.length,
        bytes: records.reduce((sum, { bytes }) => sum + bytes, 0),
      },
    })),
  );
}

function mounted(carried: Carried, { files = [] }: Partial<Settings>): AuditFact[] {
  return used(files.slice(carried.files).flatMap(({ copied_from }) => copied_from ?? []));
}

function inlined(input: Input): AuditFact[] {
  if (input.type === "user.define_outcome") return used(input.rubric_file_id ? [input.rubric_file_id] : []);
  return used("from_files" in input ? Object.values(input.from_files ?? {}) : []);
}

function used(fileIds: readonly string[]): AuditFact[] {
  return [...new Set(fileIds)].map((subject) => ({ type: "file.used", subject }));
}
