import { createReadStream, statSync } from "node:fs";
import { OperatorError } from "../../protocol/errors.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, inTenant, type Options } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

interface ImportOptions extends Options {
  readonly environment?: string;
  readonly model?: string;
  readonly vault?: string[];
  readonly memoryStore?: string[];
}

const repeated = (value: string, before: string[] = []) => [...before, filled(value)];

export default inTenant(
  command("import", {
    summary: "make a session from a file of `drover export`, and print its id",
    examples: ["import sesn_….tar", "import moved.tar --model main --vault VAULT"],
  }),
)
  .argument("<file>", "a session's bundle (plain, gzip or zstd), or - for standard input", filled)
  .option(
    "--environment <id>",
    "the environment to go on in (default: the one of the same id, which is added if need be)",
    filled,
  )
  .option("--model <name>", "a model in place of those that its agents name", filled)
  .option("--vault <id>", "give it a vault of this installation's (repeatable)", repeated)
  .option("--memory-store <id>", "give it a memory store of this installation's (repeatable)", repeated)
  .option("--json", "print the session, what was added, and what was left behind")
  .action(action(importSession));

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
  for (const thing of imported.left_behind) note(`Left behind: ${thing}.`, "yellow");
  print(imported.id);
}
