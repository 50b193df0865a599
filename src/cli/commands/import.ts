import { createReadStream, statSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { OperatorError } from "../../protocol/errors.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, inTenant, type Options, repeated } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

interface ImportOptions extends Options {
  readonly fromApi?: string;
  readonly dryRun?: boolean;
  readonly environment?: string;
  readonly model?: string;
  readonly vault?: string[];
  readonly memoryStore?: string[];
}

export default inTenant(
  command("import", {
    summary: "make a session from a file of `drover export`, or copy from another server",
    details:
      "With --from-api it copies agents, environments, skills and memory stores under their ids, and overwrites nothing. That server's key is read from DROVER_SOURCE_KEY.",
    examples: [
      "import sesn_….tar",
      "import moved.tar --model main --vault VAULT",
      "import --from-api https://api.anthropic.com --dry-run",
    ],
  }),
)
  .argument("[file]", "a session's bundle (plain, gzip or zstd), or - for standard input", filled)
  .option(
    "--environment <id>",
    "the environment to go on in (default: the one of the same id, which is added if need be)",
    filled,
  )
  .option("--model <name>", "a model in place of those that its agents name", filled)
  .option("--vault <id>", "give it a vault of this installation's (repeatable)", repeated)
  .option("--memory-store <id>", "give it a memory store of this installation's (repeatable)", repeated)
  .addOption(
    new Option("--from-api <url>", "copy from a server with the compatible API, in place of a file")
      .argParser(apiUrl)
      .conflicts(["environment", "vault", "memoryStore"]),
  )
  .option("--dry-run", "with --from-api: list what would come and what cannot, but change nothing")
  .option("--json", "print what was added and what was left behind, and of a file its session")
  .action(action(importAny));

function apiUrl(text: string): string {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname)
    throw new InvalidArgumentError("It must be an http or https address, with no user, password or query.");
  return url.href.replace(/\/$/, "");
}

async function importAny(file: string | undefined, options: ImportOptions, self: Command): Promise<number> {
  const { fromApi, dryRun } = options;
  if (fromApi && !file) return (await import("../from-api/import.ts")).importFromApi(fromApi, options);
  if (fromApi || !file) self.error("error: give either a file or --from-api");
  if (dryRun) self.error("error: --dry-run is only for --from-api");
  await importSession(file, options);
  return exitCodes.done;
}

async function importSession(file: string, options: ImportOptions): Promise<void> {
  const stats = file === "-" ? undefined : statSync(file, { throwIfNoEntry: false });
  if (file !== "-" && (!stats || stats.isDirectory())) throw new OperatorError(`There is no file ${file}.`);
  await using client = connect(options);
  const { environment: environment_id, model, vault: vault_ids, memoryStore: memory_store_ids } = options;
  const imported = await client.post("/drover/v1/session_imports", {
    query: { environment_id, model, vault_ids, memory_store_ids },
    body: ReadableStream.from<Uint8Array>(file === "-" ? process.stdin : createReadStream(file)),
  });
  if (options.json) return printJson(imported);
  if (imported.added.length > 0) note(`Added ${imported.added.join(", ")}.`);
  for (const thing of imported.left_out) note(`Left behind: ${thing}.`, "yellow");
  print(imported.id);
}
