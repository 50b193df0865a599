import type { Span } from "../../protocol/trace.ts";
import type { Client } from "../client.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { dollars, duration, grouped } from "../format.ts";
import { id, inTenant, type Options } from "../options.ts";
import { lineOf, Summary } from "../spans.ts";
import { outputLost, print, printJsonLine, printTable } from "../terminal.ts";
import { watch } from "../watch.ts";

export default inTenant(
  command("trace", {
    summary: "show a session's model calls, tool calls and waits, with their timings",
    details: "Each is shown when it ends. Those under way come last, and then a summary.",
    examples: ["trace SESSION", "trace -f SESSION", `trace --json SESSION | jq 'select(.duration_ms > 1000)'`],
  }),
)
  .argument("<session>", "a session's id", id)
  .option("-f, --follow", "go on showing it, until Ctrl-C or the session is terminated")
  .option("-c, --summary", "show only the summary")
  .option("--json", "print each span, and then the summary, as a line of JSON")
  .action(action(trace));

async function trace(session: string, options: Options & { follow?: boolean; summary?: boolean }): Promise<number> {
  await using client = connect({ ...options, waitsOnSessions: options.follow });
  const summary = new Summary();
  const show = (span: Span) => {
    if (options.summary) return;
    if (options.json) printJsonLine(span);
    else print(...lineOf(span));
  };
  let open: Span[] = [];
  let page: string | undefined;
  const catchUp = async () => {
    for (let goesOn = true; goesOn && !outputLost.aborted; ) {
      const reply = await client.get("/drover/v1/sessions/:session/trace", { params: { session }, query: { page } });
      for (const span of reply.data) {
        summary.add(span);
        show(span);
      }
      [open, page, goesOn] = [reply.open, reply.next_poll, reply.next_page !== null];
    }
  };

  // Following begins at an event that is older than the first look, so that nothing ends unseen between the two.
  const after = options.follow ? await lastPosition(client, session) : undefined;
  await catchUp();
  const code =
    after === undefined ? exitCodes.done : await watch(client, session, { after }, () => client.patiently(catchUp));
  for (const span of open) show(span);
  if (options.json) printJsonLine(summary);
  else printSummary(summary, !options.summary);
  return code;
}

/** Undefined for a session to which nothing more can happen. */
async function lastPosition(client: Client, session: string): Promise<number | undefined> {
  const params = { session };
  const { data } = await client.get("/drover/v1/sessions/:session/log", { params, query: { order: "desc", limit: 1 } });
  const { status } = await client.get("/v1/sessions/:session", { params });
  return status === "terminated" ? undefined : (data[0]?.seq ?? 0);
}

function printSummary(summary: Summary, followsSpans: boolean): void {
  const { sums, tokens, cost } = summary.toJSON();
  const total = sums.reduce((sum, { duration_ms }) => sum + duration_ms, 0);
  if (followsSpans) print("");
  printTable(sums, {
    SHARE: ({ duration_ms }) => `${Math.round((100 * duration_ms) / (total || 1))}%`,
    TIME: ({ duration_ms }) => duration(duration_ms),
    MEAN: ({ duration_ms, count }) => duration(duration_ms / count),
    COUNT: ({ count }) => count,
    ERRORS: ({ errors }) => errors,
    WHAT: ({ type, name }) => `${type} ${name}`,
  });
  const used = `${grouped(tokens.input)} in (${grouped(tokens.cached)} cached), ${grouped(tokens.output)} out`;
  print(`Tokens: ${used}. Cost: ${cost === null ? "unknown" : dollars(cost)}.`);
}
