import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note } from "./terminal.ts";

const keyPath = "/drover/v1/master_key";

export async function showKey(options: DataOptions): Promise<number> {
  await using client = connect(options);
  const { id, source, rotated_at } = await client.get(keyPath);
  note(`The master key is in a ${source}, and was ${rotated_at ? `last rotated at ${rotated_at}` : "never rotated"}.`);
  console.log(id);
  return 0;
}

export async function rotateKey(options: DataOptions): Promise<number> {
  await using client = connect(options);
  const { id, source } = await client.post(`${keyPath}/rotate`);
  note(
    source === "file"
      ? "The key file holds a new key. Back it up. Older backups of the database still need the old key."
      : "The next key is now the master key. Put it in DROVER_MASTER_KEY, and unset DROVER_NEXT_MASTER_KEY.",
  );
  console.log(id);
  return 0;
}
