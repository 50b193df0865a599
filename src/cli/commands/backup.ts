import { action, command } from "../command.ts";

export default command("backup", {
  summary: "write the data folder to one file, while its server runs or not",
  details: "The master key is left out.",
  examples: ["backup /mnt/backups/", "backup today.tar --data /srv/drover"],
})
  .argument("[destination]", "a new file, or a folder to put it in", ".")
  .option("--data <dir>", "the data folder (default: ~/.local/share/drover)")
  .option("--json", "print the file's path, size and manifest")
  .action(
    action(async (to: string, options: { data?: string; json?: boolean }) =>
      (await import("../backup.ts")).backup(to, options),
    ),
  );
