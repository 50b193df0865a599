import { type Command, InvalidArgumentError } from "commander";
import type { Bound, QuotaName, TermsPatch } from "../protocol/quotas.ts";
import { printTable } from "./terminal.ts";

/** Commander takes a parser's null for no value, so "default" stays a word until it is sent. */
export type Amount = number | "unlimited" | "default";

export interface QuotaOptions {
  readonly sessions?: Amount;
  readonly sandboxes?: Amount;
  readonly storage?: Amount;
  readonly spend?: Amount;
}

function amountIn(units: Readonly<Record<string, number>>, example: string) {
  return (text: string): Amount => {
    if (text === "unlimited" || text === "default") return text;
    const [, digits, unit = ""] = /^(\d+(?:\.\d+)?)([A-Za-z]*)$/.exec(text) ?? [];
    const amount = Number((Number(digits) * (units[unit] ?? Number.NaN)).toFixed(3));
    if (Number.isSafeInteger(amount)) return amount;
    throw new InvalidArgumentError(`It must be ${example}, "unlimited" or "default".`);
  };
}

export const wholeAmount = amountIn({ "": 1 }, "a whole number");
const byteUnits = {
  "": 1,
  kB: 1e3,
  MB: 1e6,
  GB: 1e9,
  TB: 1e12,
  KiB: 2 ** 10,
  MiB: 2 ** 20,
  GiB: 2 ** 30,
  TiB: 2 ** 40,
};

export function withQuotaOptions(command: Command): Command {
  return command
    .option(
      "--sessions <n>",
      'sessions that are not archived; each amount may be "unlimited" or "default"',
      wholeAmount,
    )
    .option("--sandboxes <n>", "sandboxes of those sessions", wholeAmount)
    .option("--storage <size>", "such as 500MB or 20GiB", amountIn(byteUnits, "a size such as 500MB"))
    .option("--spend <dollars>", "in each calendar month", amountIn({ "": 100 }, "dollars, as in 12.50"));
}

/** Undefined if nothing was given. */
export function patchOf<Name extends string>(given: Record<Name, Amount | undefined>): TermsPatch<Name> | undefined {
  const set = Object.entries<Amount | undefined>(given).filter(([, amount]) => amount !== undefined);
  const patch = set.map(([name, amount]) => [name, amount === "default" ? null : amount] as const);
  return patch.length > 0 ? (Object.fromEntries(patch) as TermsPatch<Name>) : undefined;
}

export function quotaPatchOf({ sessions, sandboxes, storage, spend }: QuotaOptions): TermsPatch<QuotaName> | undefined {
  return patchOf({ sessions, sandboxes, storage_bytes: storage, spend_cents: spend });
}

export function printBounds(bounds: Record<string, Bound & { used?: number }>): void {
  printTable(Object.entries(bounds), {
    NAME: ([name]) => name,
    USED: ([, { used }]) => (used === undefined ? undefined : `${Math.ceil(used)}`),
    LIMIT: ([, { limit, is_default }]) => `${limit ?? "unlimited"}${is_default ? " (default)" : ""}`,
  });
}
