import { readFileSync } from "node:fs";
import { Command, Option } from "commander";
import { DroverError } from "../client/errors.ts";
import { diskFullMessage, isDiskFull, OperatorError } from "../protocol/errors.ts";
import { addAuditCommands } from "./audit-commands.ts";
import { addBackupCommands } from "./backup-commands.ts";
import { addIdentityCommands } from "./identity-commands.ts";
import { finish, port, withData } from "./options.ts";
import { note } from "./terminal.ts";
import { addVaultCommands } from "./vault-commands.ts";

/** Each command loads only when it is run, and resolves to its exit code. */

const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8")) as {
  version: string;
};
const program = new Command("drover")
  .description("Runs AI agents: durable sessions, sandboxed tools, any model.")
  .version(version);

withData(program.command("serve").description("start the server"))
  .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7474)
  .option("--host <h>", "the address to listen on", "127.0.0.1")
  .action(async (options) => finish((await import("./serve.ts")).serve(options)));

withData(program.command("run").description("give the starter agent a task, and watch it work"))
  .argument("<task>", "what to do, in words")
  .option("--model <m>", "a name from the configuration, or provider/id")
  .option("--dir <folder>", "work on a copy of this folder")
  .action(async (task, options) => finish((await import("./run.ts")).run(task, options)));

withData(
  program.command("fork").description("copy a session and its files as they were at an event, and print the copy's id"),
)
  .argument("<session>")
  .argument("[event]", "an event's id (default: the latest)")
  .action(async (session, event, options) => finish((await import("./branch.ts")).fork(session, event, options)));

withData(program.command("rewind").description("take a session and its files back to an event"))
  .argument("<session>")
  .argument("<event>", "an event's id")
  .action(async (session, event, options) => finish((await import("./branch.ts")).rewind(session, event, options)));

withData(program.command("diff").description("show how a session's workspace differs between two events"))
  .argument("<session>")
  .argument("[from]", "an event's id (default: before the session had changed anything)")
  .argument("[to]", "an event's id (default: the latest)")
  .option("--sandbox <name>", "which of the session's sandboxes (default: main)")
  .action(async (session, from, to, options) => finish((await import("./branch.ts")).diff(session, from, to, options)));

withData(program.command("port-forward").description("reach a server inside a session's sandbox, and keep that awake"))
  .argument("<session>")
  .argument("<port>", "the port inside the sandbox", port)
  .option("--local-port <n>", "the port to listen on here (default: the same); 0 picks a free one", port)
  .option("--sandbox <name>", "which of the session's sandboxes (default: main)")
  .action(async (session, inner, options) =>
    finish((await import("./port-forward.ts")).portForward(session, inner, options)),
  );

withData(
  program.command("drill").description("show what planted instructions could make an agent do; no call is carried out"),
)
  .argument("<agent>", "an agent's id")
  .option("--purpose <name>", "as in a session with this purpose")
  .option("--environment <id>", "as in this environment (default: one with unrestricted networking)")
  .option("--vault <id...>", "vaults for listing the tools of MCP servers")
  .option("--json", "print the whole report")
  .action(async (agent, options) => finish((await import("./drill.ts")).drill(agent, options)));

withData(program.command("doctor").description("say what works on this host, and how to mend what does not"))
  .option("--model <name>", "also make a real round trip, with a tool call, to this model")
  .action(async (options) => finish((await import("./doctor.ts")).doctor(options)));

program
  .command("setup")
  .description("install the programs that sandboxes need")
  .addOption(
    new Option("--sandbox <name>", "also install what this driver needs").choices(["bubblewrap", "gvisor", "microvm"]),
  )
  .action(async (options) => finish((await import("./setup.ts")).setup(options)));

const image = program.command("image").description("manage the images that sandboxes can be based on");

withData(image.command("import").description("import a root file system, an OCI layout or the output of `docker save`"))
  .argument("<file>", "a tar archive (plain, gzip or zstd), or - for standard input")
  .requiredOption("--name <name>", "what environments call it")
  .action(async (file, options) => finish((await import("./image.ts")).importImage(file, options)));

withData(image.command("build").description("build and import a Debian image with git, Python and Node"))
  .option("--name <name>", "what environments call it", "debian")
  .option("--suite <suite>", "the Debian release", "trixie")
  .option("--mirror <url>", "where its packages come from (default: deb.debian.org)")
  .action(async (options) => finish((await import("./image.ts")).buildImage(options)));

withData(image.command("list").description("list the images, newest first")).action(async (options) =>
  finish((await import("./image.ts")).listImages(options)),
);

withData(image.command("remove").description("delete an image; sandboxes that have it keep it"))
  .argument("<image>", "an id, or a name for its newest image")
  .action(async (name, options) => finish((await import("./image.ts")).removeImage(name, options)));

addIdentityCommands(program);
addVaultCommands(program);
addAuditCommands(program);
addBackupCommands(program);

// A full disk or a closed pipe must not end a server, or a run, by way of its own output.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

try {
  await program.parseAsync();
} catch (error) {
  const isExplained = error instanceof OperatorError || error instanceof DroverError;
  if (!isExplained && !isDiskFull(error)) throw error;
  note(isExplained ? error.message : diskFullMessage);
  process.exitCode = 1;
}
