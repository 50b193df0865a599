import { limits } from "./limits.ts";

/** W3C Trace Context, as HTTP headers and MCP's `_meta` both spell it. */
export type TraceContext = Readonly<{ traceparent: string; tracestate?: string }>;

/** The span that a `traceparent` names. */
export interface SpanRef {
  readonly traceId: string;
  readonly spanId: string;
  readonly isSampled: boolean;
}

const traceparentPattern = /^(?!ff)([\da-f]{2})-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-.*)?$/;
const memberPattern = /^[a-z\d][\w\-*/@]{0,255}=[ -+\--<>-~]{1,256}$/;

/** Nothing if it is malformed. Only a later version may have more fields. */
export function spanRefOf(traceparent: string): SpanRef | undefined {
  const [, version, traceId, spanId, flags = "", more] = traceparentPattern.exec(traceparent) ?? [];
  if (!traceId || !spanId || (more && version === "00")) return undefined;
  return { traceId, spanId, isSampled: (Number.parseInt(flags, 16) & 1) === 1 };
}

export function traceContextOf({ traceId, spanId, isSampled }: SpanRef, tracestate?: string): TraceContext {
  return { traceparent: `00-${traceId}-${spanId}-${isSampled ? "01" : "00"}`, ...(tracestate && { tracestate }) };
}

/** What a request carries. A malformed `traceparent` is no error: it is ignored, and its `tracestate` with it. */
export function traceContextIn(carrier: Readonly<Record<string, unknown>> | undefined): TraceContext | undefined {
  const { traceparent, tracestate } = carrier ?? {};
  const parent = typeof traceparent === "string" ? spanRefOf(traceparent) : undefined;
  return parent && traceContextOf(parent, typeof tracestate === "string" ? membersOf(tracestate) : undefined);
}

/** The well-formed members that fit, from the left. */
function membersOf(tracestate: string): string {
  let kept = "";
  for (const member of tracestate.split(",", limits.tracestateMembersMax).map((each) => each.trim())) {
    const longer = kept ? `${kept},${member}` : member;
    if (memberPattern.test(member) && longer.length <= limits.tracestateCharsMax) kept = longer;
  }
  return kept;
}
