import { Anchor, Stack } from "@mantine/core";
import type { Fact, ModelSpan, Span, ToolSpan } from "drover/client";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { useGet } from "../../api/queries.ts";
import { CallInput } from "../../parts/call.tsx";
import { Folded } from "../../parts/folded.tsx";
import { dollars, duration } from "../../parts/format.ts";
import { Labelled } from "../../parts/labelled.tsx";
import { Pairs } from "../../parts/pairs.tsx";
import { Loaded } from "../../parts/states.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { ThreadLink } from "../threads/link.tsx";
import { hasThreads } from "../threads/threads.ts";
import type { AtStep } from "./inspector.tsx";
import { ReplyParts } from "./messages.tsx";
import { stepEndedBy } from "./steps.ts";
import { promptTokens } from "./totals.tsx";

const exactly = (value: number) => value.toLocaleString("en");
const nameOf = ({ by }: Span) => by && (by.key_name ?? by.key_id);

function modelFacts(span: ModelSpan) {
  const { tokens, error } = span;
  const [read, written] = [tokens.cache_read_input_tokens, tokens.cache_creation_input_tokens].map(exactly);
  const used = `${exactly(promptTokens(span))} in, ${exactly(tokens.output_tokens)} out`;
  return {
    Outcome: error ? `${error.kind}: ${error.message}` : span.outcome,
    Model: span.model === span.endpoint ? span.model : `${span.model}, at ${span.endpoint}`,
    Route: span.why.join("\n"),
    ...(span.outcome && {
      Tokens: span.estimated ? `${used} (estimated)` : used,
      Cache: `${read} read, ${written} written`,
      Cost: dollars(span.cost),
    }),
  };
}

function toolFacts(span: ToolSpan) {
  const hosts = span.hosts.map(
    ({ host, requests, failed }) => `${host} × ${requests}${failed ? `, ${failed} refused or failed` : ""}`,
  );
  return {
    Outcome: span.outcome,
    Rule: span.reason ? `${span.rule}: ${span.reason}` : span.rule,
    "Answered by": nameOf(span),
    "Runs in": span.runner,
    Hosts: hosts.join("\n"),
  };
}

function factsOf(span: Span): Record<string, ReactNode> {
  if (span.type === "model") return modelFacts(span);
  if (span.type === "tool") return toolFacts(span);
  if (span.type === "wait") return { About: span.subject, "Ended by": nameOf(span) };
  const link = (to: string) => (
    <Anchor component={Link} to={to} inherit>
      {span.subject}
    </Anchor>
  );
  if (span.cause === "fork") return { Session: link(`/sessions/${span.subject}/timeline`), By: nameOf(span) };
  if (span.cause === "rewind") return { To: link(`?at=${span.subject}`), By: nameOf(span) };
  return { About: !["message", "mail", "harness"].includes(span.cause) && span.subject, By: nameOf(span) };
}

export function Details({ session, steps, step }: AtStep) {
  const { span } = step;
  const callId = "call_id" in span ? span.call_id : null;
  const asking = callId && stepEndedBy(steps, callId);
  return (
    <Stack gap="md" key={span.id}>
      <Pairs
        of={Object.entries({
          Thread: hasThreads(session) && <ThreadLink session={session.id} thread={span.thread_id} />,
          ...factsOf(span),
          Began: <Time at={span.started_at} exactly />,
          Took: span.type !== "moment" && duration(step.end - step.start),
          Event: <Id id={span.event_id} />,
        }).filter(([, value]) => Boolean(value))}
      />
      {asking && (
        <Logged session={session.id} seq={asking.span.seq}>
          {(fact) => <Arguments fact={fact} callId={callId} />}
        </Logged>
      )}
      {span.type !== "wait" && span.ended_at !== null && (
        <Logged session={session.id} seq={span.seq}>
          {(fact) => <Content fact={fact} />}
        </Logged>
      )}
    </Stack>
  );
}

/** A span holds only the start of its texts. The log has them whole. */
function Logged({ session, seq, children }: { session: string; seq: number; children: (fact: Fact) => ReactNode }) {
  const log = useGet("/drover/v1/sessions/:session/log", { params: { session }, query: { from: seq, to: seq } });
  return <Loaded query={log}>{({ data: [entry] }) => entry && children(entry.fact)}</Loaded>;
}

function Arguments({ fact, callId }: { fact: Fact; callId: string }) {
  const parts = fact.type === "model.replied" || fact.type === "harness.replied" ? fact.parts : [];
  const call = parts.filter((part) => part.type === "tool_call").find(({ id }) => id === callId);
  if (!call || Object.keys(call.input).length === 0) return null;
  return (
    <Labelled label="Arguments">
      <CallInput name={call.name} input={call.input} />
    </Labelled>
  );
}

function Content({ fact }: { fact: Fact }) {
  const text = (label: string, blocks: readonly { type: string; text?: string }[] = []) => (
    <Labelled label={label}>
      <Folded text={blocks.map((block) => block.text ?? `[${block.type}]`).join("\n") || "(empty)"} lines={30} />
    </Labelled>
  );
  switch (fact.type) {
    case "model.replied":
    case "harness.replied":
      return <ReplyParts parts={fact.parts} />;
    case "model.summarised":
    case "context.summarised":
      return text("Summary", [fact]);
    case "thread.mailed":
      return text("Mail", [{ type: "text", text: fact.text }]);
    case "user.message":
    case "system.message":
      return text(fact.type === "user.message" ? "Message" : "Added to the system prompt", fact.content);
    case "user.custom_tool_result":
    case "user.tool_result":
      return text("Result", fact.content);
    case "tool.finished":
      return text("Result", fact.result.content);
    default:
      return null;
  }
}
