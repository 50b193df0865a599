import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { type Options, withData } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";

export default command("vault", {
  summary: "look after the key that seals secrets",
  examples: ["vault key", "vault rotate-key"],
})
  .addCommand(
    withData(command("key", { summary: "show which master key is in use", examples: ["vault key --json"] }))
      .option("--json", "print its id, its source and when it was rotated")
      .action(action(showKey)),
  )
  .addCommand(
    withData(command("rotate-key", { summary: "move to a new master key", examples: ["vault rotate-key"] }))
      .option("--json", "print the new key's id and source")
      .action(action(rotateKey)),
  );

async function showKey(options: Options): Promise<void> {
  await using client = connect(options);
  const key = await client.get("/drover/v1/master_key");
  if (options.json) return printJson(key);
  const { id, source, rotated_at } = key;
  note(`The master key is in a ${source}, and was ${rotated_at ? `last rotated at ${rotated_at}` : "never rotated"}.`);
  print(id);
}

async function rotateKey(options: Options): Promise<void> {
  await using client = connect(options);
  const key = await client.post("/drover/v1/master_key/rotate");
  note(
    key.source === "file"
      ? "The key file holds a new key. Back it up. Older backups of the database still need the old key."
      : "The next key is now the master key. Put it in DROVER_MASTER_KEY, and unset DROVER_NEXT_MASTER_KEY.",
  );
  if (options.json) printJson(key);
  else print(key.id);
}
