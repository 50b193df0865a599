import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";
import { type Command, CommanderError } from "commander";
import { DroverError } from "../client/errors.ts";
import { droverVersion } from "../host/version.ts";
import { codeOf, diskFullMessage, isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { command, exitCodes } from "./command.ts";
import { note, outputLost } from "./terminal.ts";

/** Each is the default export of the file of its name in ./commands. */
const groups = {
  "Start:": ["serve", "console", "chat", "run", "apply", "mcp"],
  "Watch and steer:": ["ps", "logs", "trace", "approvals", "approve", "deny", "stop"],
  "Work with a session's files:": ["diff", "fork", "rewind", "port-forward"],
  "Move between installations:": ["export", "import"],
  "Govern:": ["keys", "tenants", "audit", "verify", "block", "unblock", "blocks", "erase", "drill"],
  "Look after the host:": ["hand", "doctor", "setup", "image", "vault", "backup", "restore", "migrate"],
};

const epilogue = `
A command uses the server that DROVER_URL names, with the key in DROVER_API_KEY,
or else the one that holds the data folder. Failing both, most start their own.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 no server, 130 interrupted.`;

/** Only help and mistakes need more than the command that is named, so the others are not loaded. */
async function programFor(wanted: string | undefined): Promise<Command> {
  const program = command("drover", {
    summary: "runs AI agents: durable sessions, sandboxed tools, any model",
    examples: ["serve", "chat", "apply -f agents/", "help logs"],
  })
    .version(droverVersion())
    .configureHelp({ subcommandTerm: (each) => each.name() })
    .addHelpText("after", epilogue);
  const all = Object.entries(groups).flatMap(([group, names]) => names.map((name) => ({ group, name })));
  const named = all.find(({ name }) => name === wanted);
  for (const { group, name } of named ? [named] : all) {
    const file = (await import(`./commands/${name}.js`)) as { default: Command };
    program.addCommand(file.default.helpGroup(group));
  }
  return program.commandsGroup("Learn more:").helpCommand("help [command]", "show a command's options and examples");
}

/** Says what went wrong, and returns the exit code. */
function explain(error: unknown): number {
  // It has had its say, which may have been the help that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? exitCodes.done : exitCodes.misused;
  if (error instanceof OperatorError || error instanceof DroverError) note(error.message);
  else note(isDiskFull(error) ? diskFullMessage : inspect(error));
  return error instanceof DroverError && error.isUnreachable ? exitCodes.unreachable : exitCodes.failed;
}

try {
  await (await programFor(process.argv[2])).parseAsync();
} catch (error) {
  process.exitCode = explain(error);
}

// A write reports its failure a moment later. A reader that has seen enough, such as `head`, is no failure.
await setImmediate();
if (outputLost.aborted && codeOf(outputLost.reason) !== "EPIPE") {
  note(`The output is not complete: ${messageOf(outputLost.reason)}.`);
  process.exitCode ||= exitCodes.failed;
}
