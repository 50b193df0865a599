import { setTimeout } from "node:timers/promises";
import { DroverError } from "../../client/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Session } from "../../protocol/session.ts";
import type { Client } from "../client.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options } from "../options.ts";
import { note, printJson } from "../terminal.ts";

type StopOptions = Options & { readonly terminate?: boolean };

export default inTenant(
  command("stop", {
    summary: "interrupt sessions, and wait until they have stopped",
    details: "A session can then take its next message, unless it is terminated.",
    examples: ["stop SESSION", "stop --terminate SESSION SESSION"],
  }),
)
  .argument("<session...>", "their ids", (text, earlier: string[] | undefined) => [...(earlier ?? []), id(text)])
  .option("--terminate", "also archive them, for good")
  .option("--json", "print the sessions as a JSON array")
  .action(action(stop));

async function stop(ids: string[], options: StopOptions): Promise<number> {
  await using client = connect(options);
  // One wrong id must not leave the other sessions running.
  const outcomes = await Promise.all(
    ids.map((each) =>
      stopOne(client, each, options).catch((error: unknown) => {
        if (!(error instanceof DroverError) || error.isUnreachable) throw error;
        note(error.message, "red");
      }),
    ),
  );
  const sessions = outcomes.filter((session) => session !== undefined);
  if (options.json) printJson(sessions);
  else for (const each of sessions) note(`${each.id} is ${isAtWork(each) ? "still stopping" : each.drover.activity}.`);
  return sessions.length === ids.length && !sessions.some(isAtWork) ? exitCodes.done : exitCodes.failed;
}

async function stopOne(client: Client, session: string, { terminate }: StopOptions): Promise<Session> {
  const look = () => client.get("/v1/sessions/:session", { params: { session } });
  let seen = await look();
  if (seen.status === "terminated") return seen;
  if (terminate) await client.post("/drover/v1/sessions/:session/terminate", { params: { session } });
  else await client.send(session, { type: "user.interrupt" });
  const deadline = Date.now() + limits.stopWaitMs;
  do {
    await setTimeout(limits.endLookMs);
    seen = await look();
  } while (isAtWork(seen) && Date.now() < deadline);
  return seen;
}

const isAtWork = ({ status }: Session) => status === "running" || status === "rescheduling";
