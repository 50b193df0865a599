import { setTimeout } from "node:timers/promises";
import { limits } from "../protocol/limits.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note } from "./terminal.ts";

export async function erase(end_user: string, options: DataOptions): Promise<number> {
  await using client = connect(options);
  let erasure = await client.post("/drover/v1/erasures", { body: { end_user } });
  note(`Erasure ${erasure.id} has begun. The server finishes it even if this command is ended.`);
  for (const deadline = Date.now() + limits.eraseWaitMs; !erasure.completed_at && Date.now() < deadline; ) {
    await setTimeout(limits.endLookMs);
    const params = { erasure: erasure.id };
    erasure = await client.patiently(() => client.get("/drover/v1/erasures/:erasure", { params }));
  }
  console.log(JSON.stringify(erasure, null, 2));
  if (!erasure.completed_at)
    note("It is not complete yet. The server's output says if something is in its way.", "yellow");
  else if (Object.values(erasure.erased).every((count) => count === 0))
    note("Nothing of theirs was found. The name must match exactly, in case too.", "yellow");
  return erasure.completed_at ? 0 : 1;
}
