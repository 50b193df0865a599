import type { Command } from "commander";
import { type DataOptions, finish, withData } from "./options.ts";

export function addVaultCommands(program: Command): void {
  const vault = program.command("vault").description("look after the key that seals secrets");
  withData(vault.command("key"))
    .description("show which master key is in use")
    .action(async (options: DataOptions) => finish((await import("./master-key.ts")).showKey(options)));
  withData(vault.command("rotate-key"))
    .description("move to a new master key")
    .action(async (options: DataOptions) => finish((await import("./master-key.ts")).rotateKey(options)));
}
