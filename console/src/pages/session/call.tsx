import { Badge, Loader, Text } from "@mantine/core";
import {
  FilePen,
  FilePlus,
  FileText,
  Globe,
  Hourglass,
  KeyRound,
  ListChecks,
  type LucideIcon,
  MessageCircleQuestionMark,
  Network,
  Plug,
  Search,
  Send,
  SquareTerminal,
  Wrench,
} from "lucide-react";
import { useList } from "../../api/queries.ts";
import { CallInput } from "../../parts/call.tsx";
import { duration } from "../../parts/format.ts";
import { Marks } from "../../parts/marks.tsx";
import { Revealed } from "../../parts/revealed.tsx";
import { Loaded } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { ApprovalCard } from "../approvals/card.tsx";
import { Content } from "./content.tsx";
import classes from "./conversation.module.css";
import { type Answerer, nameOf, type View } from "./feed.ts";
import { Line, type Opening } from "./line.tsx";
import { ResultForm } from "./result-form.tsx";
import type { CallRow } from "./rows.ts";

interface Look {
  readonly icon: LucideIcon;
  /** The argument that says most about a call. */
  readonly subject?: string;
  /** It only looks something up, so it stays closed unless it fails or finds an image. */
  readonly isQuiet?: true;
}

const looks = new Map<string, Look>([
  ["bash", { icon: SquareTerminal, subject: "command" }],
  ["edit", { icon: FilePen, subject: "file_path" }],
  ["write", { icon: FilePlus, subject: "file_path" }],
  ["read", { icon: FileText, subject: "file_path", isQuiet: true }],
  ["glob", { icon: Search, subject: "pattern", isQuiet: true }],
  ["grep", { icon: Search, subject: "pattern", isQuiet: true }],
  ["recall", { icon: Search, subject: "query", isQuiet: true }],
  ["memory_search", { icon: Search, subject: "query", isQuiet: true }],
  ["tool_search", { icon: Search, subject: "query", isQuiet: true }],
  ["web_search", { icon: Globe, subject: "query", isQuiet: true }],
  ["web_fetch", { icon: Globe, subject: "url", isQuiet: true }],
  ["ask_user", { icon: MessageCircleQuestionMark, subject: "question" }],
  ["create_agent", { icon: Network, subject: "message", isQuiet: true }],
  ["send_to_agent", { icon: Send, subject: "message", isQuiet: true }],
  ["send_to_parent", { icon: Send, subject: "message", isQuiet: true }],
  ["wait_for_agents", { icon: Hourglass, isQuiet: true }],
  ["create_task", { icon: ListChecks, subject: "description", isQuiet: true }],
  ["claim_task", { icon: ListChecks, subject: "id" }],
  ["update_task", { icon: ListChecks, subject: "id", isQuiet: true }],
  ["credentialed_write", { icon: KeyRound, subject: "url" }],
]);

/** A subject that is longer, or has several lines, is cut in the call's line and shown whole below it. */
const subjectChars = 120;

interface CallProps {
  readonly row: CallRow;
  readonly session: string;
  readonly names: View["names"];
  readonly answerer: Answerer | undefined;
  readonly opening: Opening;
}

/** A call, joined with what came of it. */
export function CallView({ row, session, names, answerer, opening }: CallProps) {
  const { call, result, verdict } = row;
  const isPending = !result && !row.isCutShort;
  if (isPending && answerer === "person") return <Approval session={session} id={row.key} />;

  const look = looks.get(call.name) ?? { icon: call.mcp ? Plug : Wrench };
  const given = call.input[look.subject ?? ""];
  const subject = typeof given === "string" ? given : "";
  const brief = subject.trim().slice(0, subjectChars).split("\n", 1)[0] ?? "";
  const isQuiet = look.isQuiet && !result?.is_error && !result?.content.some(({ type }) => type === "image");
  // The diff says all that "the file was changed" would.
  const isPlainChange = call.runner === "sandbox" && ["edit", "write"].includes(call.name) && !result?.is_error;
  const blocks = result?.content.slice(isPlainChange ? 1 : 0) ?? [];

  return (
    <Line
      icon={look.icon}
      label={
        <span className={classes.call} data-cut={brief !== subject || undefined}>
          <b>{call.mcp ? `${call.mcp.server} · ${call.mcp.tool}` : call.name}</b>{" "}
          <code>
            <Revealed isCommand={call.name === "bash"}>{brief === subject ? brief : `${brief} …`}</Revealed>
          </code>
        </span>
      }
      aside={
        <>
          {result?.marks && result.marks.length > 0 && <Marks marks={result.marks} />}
          {verdict && (
            <Badge size="sm" color={verdict.isAllowed ? "green" : "red"}>
              {verdict.isAllowed ? "Approved" : "Denied"} by {nameOf(names, verdict.actor)}
            </Badge>
          )}
          {result?.actor && <span>Answered by {nameOf(names, result.actor)}</span>}
          <Outcome row={row} answerer={answerer} />
        </>
      }
      isOpen={opening.isOpen ?? !isQuiet}
      setOpen={opening.setOpen}
    >
      <CallInput name={call.name} input={call.input} lines={12} without={brief === given ? look.subject : undefined} />
      {call.permission === "ask" && call.reason && (
        <Text size="xs" c="dimmed">
          The rule {call.rule} asked: {call.reason}
        </Text>
      )}
      {isPending && answerer === "program" && <ResultForm session={session} id={row.key} />}
      {blocks.length > 0 && (
        <div className={classes.result} data-error={result?.is_error || undefined}>
          <Content blocks={blocks} />
        </div>
      )}
    </Line>
  );
}

function Outcome({ row, answerer }: Pick<CallProps, "row" | "answerer">) {
  const { call, result, verdict, startedAt, deferredUntil } = row;
  if (row.isCutShort) return result ? "Its result was undone" : "Not finished";
  if (result) {
    const failure = call.permission === "deny" ? `Denied by the rule ${call.rule}` : "Error";
    return (
      <>
        {result.is_error && verdict?.isAllowed !== false && (
          <Badge size="sm" color="red">
            {failure}
          </Badge>
        )}
        {startedAt && call.runner !== "threads" && <span>{duration(result.at - startedAt)}</span>}
      </>
    );
  }
  if (startedAt && call.runner === "threads") return "Waiting";
  if (startedAt)
    return (
      <>
        <Loader size={11} color="gray" /> Running
      </>
    );
  if (!deferredUntil) return answerer ? `Waits for your ${answerer}` : "Not started";
  return (
    <span>
      Starts <Time at={deferredUntil} />
    </span>
  );
}

function Approval({ session, id }: { session: string; id: string }) {
  const approvals = useList("/drover/v1/approvals", { query: { session_id: session, limit: 100 } }, { live: true });
  const approval = approvals.data?.find((each) => each.id === id);
  return <Loaded query={{ ...approvals, data: approval }}>{(found) => <ApprovalCard approval={found} />}</Loaded>;
}
