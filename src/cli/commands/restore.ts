import { action, command } from "../command.ts";

export default command("restore", {
  summary: "check a backup, and fill a new data folder from it",
  examples: ["restore today.tar --check", "restore today.tar --data /srv/drover"],
})
  .argument("<file>", "a backup: plain, gzip or zstd")
  .option("--data <dir>", "the folder to fill (default: ~/.local/share/drover)")
  .option("--check", "only check the backup, and write nothing")
  .option("--json", "print the backup's manifest")
  .action(
    action(async (file: string, options: { data?: string; check?: boolean; json?: boolean }) =>
      (await import("../restore.ts")).restore(file, options),
    ),
  );
