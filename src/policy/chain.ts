import type { FactOf } from "../protocol/entries.ts";
import type { Point, Ruling } from "../protocol/interception.ts";

/** One of the gateway's checks, or an interceptor. Nothing is a pass. It does not throw: a failure is a ruling too. */
export interface Link<Subject> {
  /** Names it in the log and the audit trail. */
  readonly rule: string;
  judge(subject: Subject): Ruling<Subject> | undefined | Promise<Ruling<Subject> | undefined>;
}

export interface Objection {
  readonly rule: string;
  readonly action: "ask" | "block";
  readonly reason: string;
}

export interface Judged<Subject> {
  readonly subject: Subject;
  readonly rewrittenBy: readonly string[];
  readonly objection?: Objection;
}

/** Each link sees what the one before it left. A block ends the chain. An ask does not, as a later link may block. */
export async function runChain<Subject>(links: readonly Link<Subject>[], given: Subject): Promise<Judged<Subject>> {
  let subject = given;
  let objection: Objection | undefined;
  const rewrittenBy: string[] = [];
  for (const link of links) {
    const ruling = await link.judge(subject);
    if (!ruling || ruling.action === "pass") continue;
    if (ruling.action === "rewrite") {
      subject = ruling.subject;
      rewrittenBy.push(link.rule);
    } else if (ruling.action === "block") {
      return { subject, rewrittenBy, objection: { rule: link.rule, ...ruling } };
    } else {
      const reason = objection ? `${objection.reason}; and ${ruling.reason}` : ruling.reason;
      objection = { rule: objection?.rule ?? link.rule, action: "ask", reason };
    }
  }
  return { subject, rewrittenBy, objection };
}

/** The log's record of what a chain did. Except before a tool, where it asks about that call, an ask suspends the session. */
export function recordOf(
  point: Point,
  { rewrittenBy, objection }: Judged<unknown>,
): FactOf<"interceptor.ruled" | "session.suspended">[] {
  const ruled = (rule: string, action: "rewrite" | "ask" | "block") =>
    ({ type: "interceptor.ruled", point, rule, action }) as const;
  const rewrites = rewrittenBy.map((rule) => ruled(rule, "rewrite"));
  if (!objection || point === "before_tool") return rewrites;
  const { rule, action, reason } = objection;
  return [
    ...rewrites,
    ruled(rule, action),
    ...(action === "ask" ? [{ type: "session.suspended", rule, reason } as const] : []),
  ];
}
