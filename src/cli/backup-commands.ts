import type { Command } from "commander";
import { finish } from "./options.ts";

export function addBackupCommands(program: Command): void {
  program
    .command("backup")
    .description("write the data folder to one file, while its server runs or not; the master key is left out")
    .argument("[destination]", "a new file, or a folder to put it in", ".")
    .option("--data <dir>", "the data folder (default: ~/.local/share/drover)")
    .option("--json", "print the file's path, size and manifest")
    .action(async (destination, options) => finish((await import("./backup.ts")).backup(destination, options)));

  program
    .command("restore")
    .description("check a backup, and fill a new data folder from it")
    .argument("<file>", "a backup: plain, gzip or zstd")
    .option("--data <dir>", "the folder to fill (default: ~/.local/share/drover)")
    .option("--check", "only check the backup, and write nothing")
    .option("--json", "print the backup's manifest")
    .action(async (file, options) => finish((await import("./restore.ts")).restore(file, options)));
}
