import { type Command, InvalidArgumentError } from "commander";

export interface DataOptions {
  readonly data?: string;
  readonly config?: string;
}

export function withData(command: Command): Command {
  return command
    .option("--data <dir>", "the data folder (default: ~/.local/share/drover)")
    .option("--config <file>", "the configuration (default: drover.yaml here, or in the data folder)");
}

export function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535)
    throw new InvalidArgumentError("It must be a number from 0 to 65535.");
  return Number(text);
}

export async function finish(command: Promise<number>): Promise<void> {
  process.exitCode = await command;
}
