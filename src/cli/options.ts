import { type Command, InvalidArgumentError } from "commander";

/** Options and arguments that several commands share. */

export interface DataOptions {
  readonly data?: string;
  readonly config?: string;
}

export interface TenantOptions extends DataOptions {
  /** Without it, `DROVER_TENANT`, and failing that the key's own. */
  readonly tenant?: string;
}

/** Those of a command that asks a server for something, and prints it. */
export interface Options extends TenantOptions {
  readonly json?: boolean;
}

export function withData(command: Command): Command {
  return command
    .optionsGroup("Options:")
    .helpOption("-h, --help", "show this help")
    .optionsGroup("Where:")
    .option("--data <dir>", "the data folder (default: ~/.local/share/drover)")
    .option("--config <file>", "the configuration (default: drover.yaml here, or in the data folder)")
    .optionsGroup("Options:");
}

export function inTenant(command: Command): Command {
  return withData(command)
    .optionsGroup("Where:")
    .option("--tenant <id>", "for the operator: the tenant to act in (default: DROVER_TENANT)")
    .optionsGroup("Options:");
}

export function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535)
    throw new InvalidArgumentError("It must be a number from 0 to 65535.");
  return Number(text);
}

export function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

/** An empty value counts as none, so a shell variable that is not set would ask for everything, or check nothing. */
export function filled(text: string): string {
  if (!text) throw new InvalidArgumentError("It must not be empty.");
  return text;
}

/** For an option that may be given several times. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, filled(text)];
}

/** An id goes into a path, where these would lead to another route. */
export function id(text: string): string {
  if (/^\.\.?$/.test(filled(text))) throw new InvalidArgumentError("It must be an id.");
  return text;
}
