import { InvalidArgumentError, Option } from "commander";
import { type Activity, activities } from "../../protocol/activity.ts";
import { limits } from "../../protocol/limits.ts";
import type { SessionSummary } from "../../protocol/listing.ts";
import { clip } from "../../protocol/text.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { age, dollars } from "../format.ts";
import { idOf } from "../lookup.ts";
import { count, filled, inTenant, type Options } from "../options.ts";
import { note, print, printJson, printTable, type Style } from "../terminal.ts";

interface PsOptions extends Options {
  readonly status?: Activity[];
  readonly agent?: string;
  readonly search?: string;
  readonly metadata?: { readonly metadata_key: string; readonly metadata_value?: string };
  readonly endUser?: string;
  readonly all?: boolean;
  readonly limit: number;
  readonly quiet?: boolean;
}

export default inTenant(
  command("ps", {
    summary: "list sessions, newest first",
    examples: [
      "ps --status waiting,failed",
      "ps --agent Reviewer --metadata team=web",
      "ps -q --status running | xargs -r drover stop",
    ],
  }),
)
  .option("--status <list>", `only these, with commas between: ${activities.join(", ")}`, statuses)
  .option("--agent <agent>", "only this agent's, by name or id", filled)
  .option("--search <text>", "only those that this text finds, as in the console", filled)
  .option("--metadata <key[=value]>", "only those with this in their metadata", pair)
  .option("--end-user <name>", "only this end user's", filled)
  .option("-a, --all", "include those that are terminated")
  .option("-n, --limit <n>", "how many to show", count, 50)
  .addOption(new Option("-q, --quiet", "print only their ids").conflicts("json"))
  .option("--json", "print them as a JSON array")
  .action(action(ps));

async function ps(options: PsOptions): Promise<void> {
  await using client = connect(options);
  const query = {
    ...options.metadata,
    activities: options.status,
    agent_id: options.agent && (await idOf(client, "agent", options.agent)),
    search: options.search,
    end_user: options.endUser,
    include_archived: options.all,
    limit: Math.min(options.limit + 1, limits.pageSizeMax),
  };
  const found: SessionSummary[] = [];
  for await (const session of client.list("/drover/v1/sessions", { query }))
    if (found.push(session) > options.limit) break;

  const sessions = found.slice(0, options.limit);
  if (options.json) printJson(sessions);
  else if (options.quiet) for (const { id } of sessions) print(id);
  else printSessions(sessions);
  if (found.length > sessions.length) note("There are older sessions. --limit shows more.");
}

const styles: Partial<Record<Activity, Style>> = {
  running: "green",
  waiting: "yellow",
  failed: "red",
  terminated: "dim",
};

function printSessions(sessions: readonly SessionSummary[]): void {
  printTable(
    sessions,
    {
      ID: ({ id }) => id,
      STATUS: ({ drover }) => drover.activity,
      AGENT: ({ agent }) => clip(agent.name, 20),
      AGE: ({ created_at }) => age(created_at),
      COST: ({ cost }) => (cost === null ? null : dollars(cost)),
      TITLE: ({ title }) => title && clip(title, 60),
    },
    ({ drover }) => styles[drover.activity],
  );
}

function statuses(text: string, earlier: Activity[] = []): Activity[] {
  const named = text.split(",").map((name) => activities.find((activity) => activity === name));
  if (!named.every((name) => name !== undefined))
    throw new InvalidArgumentError(`It must be among ${activities.join(", ")}.`);
  return [...earlier, ...named];
}

function pair(text: string, earlier: PsOptions["metadata"]): PsOptions["metadata"] {
  if (earlier) throw new InvalidArgumentError("It can be given only once.");
  const [, metadata_key, metadata_value] = /^([^=]+)(?:=(.+))?$/s.exec(text) ?? [];
  if (!metadata_key) throw new InvalidArgumentError("It must be a key, or key=value.");
  return { metadata_key, metadata_value };
}
