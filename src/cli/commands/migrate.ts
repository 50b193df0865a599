import { action, command } from "../command.ts";
import { type DataOptions, withData } from "../options.ts";

export default withData(
  command("migrate", {
    summary: "move a stopped installation from its data folder into a new cluster",
    details: "DROVER_DATABASE_URL, DROVER_BLOB_URL and DROVER_MASTER_KEY name the cluster. The folder stays usable.",
    examples: ["migrate --data /srv/drover"],
  }),
)
  .option("--json", "print what was moved")
  .action(
    action(async (options: DataOptions & { json?: boolean }) => (await import("../migrate.ts")).migrate(options)),
  );
