import { z } from "zod";
import type { AuditFact } from "../protocol/audit.ts";
import { limits } from "../protocol/limits.ts";

/** Rules over what a session has done. They see what the audit trail holds, and so no content. */

const action = z.enum(["flag", "suspend", "off"]).default("flag");

export const auditConfig = z
  .strictObject({
    denials: z.strictObject({ count: z.int32().min(1).default(5), action }).prefault({}),
    new_hosts: z
      .strictObject({
        count: z.int().min(1).max(limits.auditHostsKept).default(20),
        window_seconds: z.int32().min(1).default(60),
        action,
      })
      .prefault({}),
    session_retention_seconds: z.int32().min(1).optional(),
  })
  .prefault({});

export type AuditConfig = z.infer<typeof auditConfig>;

/** What the rules remember of one session. Each starts counting anew once it has fired. */
export interface Conduct {
  readonly denials: number;
  readonly hosts: readonly string[];
  /** When each of the latest new hosts was first asked for. */
  readonly firsts: readonly number[];
}

export const noConduct: Conduct = { denials: 0, hosts: [], firsts: [] };

export interface Finding {
  readonly rule: "denials" | "new_hosts";
  readonly action: "flag" | "suspend";
  readonly reason: string;
}

export interface Watched {
  readonly conduct: Conduct;
  readonly finding?: Finding;
}

export function watch(conduct: Conduct, fact: AuditFact, at: number, config: AuditConfig): Watched {
  if (isDenial(fact)) return denied(conduct, config.denials);
  if (fact.type === "call.finished" && fact.outcome !== "not_run") return { conduct: { ...conduct, denials: 0 } };
  if (fact.type === "host.requested" && fact.host) return requested(conduct, fact.host, at, config.new_hosts);
  return { conduct };
}

/** Input that fails its schema is a slip, and no attempt at anything. */
function isDenial({ type, outcome, rule }: AuditFact): boolean {
  if (type === "call.finished") return outcome === "not_run" && rule !== undefined;
  return (type === "call.decided" || type === "call.confirmed") && outcome === "deny" && rule !== "schema";
}

function denied(conduct: Conduct, { count, action }: AuditConfig["denials"]): Watched {
  const denials = conduct.denials + 1;
  if (action === "off" || denials < count) return { conduct: { ...conduct, denials } };
  const reason = `${denials} calls in a row were denied`;
  return { conduct: { ...conduct, denials: 0 }, finding: { rule: "denials", action, reason } };
}

function requested(conduct: Conduct, host: string, at: number, rule: AuditConfig["new_hosts"]): Watched {
  const { count, window_seconds, action } = rule;
  if (action === "off" || conduct.hosts.includes(host)) return { conduct };
  const hosts = [...conduct.hosts, host].slice(-limits.auditHostsKept);
  const firsts = [...conduct.firsts.filter((first) => first > at - window_seconds * 1000), at];
  if (firsts.length < count) return { conduct: { ...conduct, hosts, firsts } };
  const reason = `${firsts.length} new hosts were asked for within ${window_seconds} s`;
  return { conduct: { ...conduct, hosts, firsts: [] }, finding: { rule: "new_hosts", action, reason } };
}
