import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Blueprint, Stance } from "../protocol/hand.ts";
import type { Layers } from "../protocol/tree.ts";
import type { Mark } from "../protocol/trust.ts";

/** What a later hand must know of a sandbox. It lies beside the files, and is lost with them. */
export interface SandboxRecord {
  readonly blueprint: Blueprint;
  readonly lower: Omit<Layers, "own">;
  /** Unset counts as 0. */
  placement?: number;
  /** For the model, with its next result. `told` are the shells that have had it. */
  notices: { text: string; told: string[] }[];
  /** Whether the end of its processes would be news to the model. Cleared only by a stop that loses nothing. */
  started: boolean;
  marks?: readonly Mark[];
  /** Of each session that has used it, by its shell. */
  stances?: Record<string, Stance>;
}

export const recordFileOf = (folder: string) => join(folder, "sandbox.json");

export function readRecord(folder: string): SandboxRecord | undefined {
  const file = recordFileOf(folder);
  // It is not synced, so a power cut can leave it empty or zeroed. The sandbox is then rebuilt.
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  return text.endsWith("}") ? (JSON.parse(text) as SandboxRecord) : undefined;
}

export function writeRecord(folder: string, record: SandboxRecord): void {
  const file = recordFileOf(folder);
  writeFileSync(`${file}.draft`, JSON.stringify(record));
  renameSync(`${file}.draft`, file);
}
