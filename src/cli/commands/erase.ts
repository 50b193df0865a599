import { setTimeout } from "node:timers/promises";
import { limits } from "../../protocol/limits.ts";
import { action, command, exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type TenantOptions } from "../options.ts";
import { note, printJson } from "../terminal.ts";

export default inTenant(
  command("erase", {
    summary: "erase all that is an end user's, for good, and print the receipt",
    examples: ["erase user-4711 > receipt.json"],
  }),
)
  .argument("<end-user>", "as in drover.end_user")
  .option("--json", "the same as without: the receipt is JSON")
  .action(action(erase));

async function erase(end_user: string, options: TenantOptions): Promise<number> {
  await using client = connect(options);
  let erasure = await client.post("/drover/v1/erasures", { body: { end_user } });
  note(`Erasure ${erasure.id} has begun. The server finishes it even if this command is ended.`);
  for (const deadline = Date.now() + limits.eraseWaitMs; !erasure.completed_at && Date.now() < deadline; ) {
    await setTimeout(limits.endLookMs);
    const params = { erasure: erasure.id };
    erasure = await client.patiently(() => client.get("/drover/v1/erasures/:erasure", { params }));
  }
  printJson(erasure);
  if (!erasure.completed_at)
    note("It is not complete yet. The server's output says if something is in its way.", "yellow");
  else if (Object.values(erasure.erased).every((count) => count === 0))
    note("Nothing of theirs was found. The name must match exactly, in case too.", "yellow");
  return erasure.completed_at ? exitCodes.done : exitCodes.failed;
}
