import type { DroverClient } from "../../client/client.ts";
import { DroverError } from "../../client/errors.ts";
import type { Imported } from "../../protocol/imports.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { clip } from "../../protocol/text.ts";
import { type Source, Unavailable } from "./source.ts";

/** What the copying of each kind shares. */

export interface Copying {
  readonly source: Source;
  readonly client: DroverClient;
  readonly dry_run: boolean;
}

export type Outcome = Omit<Imported, "type">;

/** What became of one resource, or with no id of a whole kind. */
export interface Copied {
  readonly type: "environment" | "skill" | "memory_store" | "agent";
  readonly id: string | null;
  readonly name: string | null;
  readonly outcome: Imported["outcome"] | "left_behind";
  /** Why it was left behind, or else the parts of it that were. */
  readonly left_out: string[];
}

/** Why either server refuses one thing. Any other failure ends the import. */
export function reasonFor(error: unknown): string {
  const isRefusal = error instanceof DroverError && [400, 404, 409, 413].includes(error.status ?? 0);
  if (isRefusal || error instanceof Unavailable) return error.message;
  throw error;
}

export async function copied(type: Copied["type"], shown: unknown, copy: () => Promise<Outcome>): Promise<Copied> {
  const { id, name, display_name, display_title } = isJsonObject(shown) ? shown : {};
  const text = (value: unknown) => (typeof value === "string" ? clip(value, 256) : null);
  const { outcome, left_out } = await copy().catch((error: unknown) => ({
    outcome: "left_behind" as const,
    left_out: [reasonFor(error)],
  }));
  return { type, id: text(id), name: text(name ?? display_name ?? display_title), outcome, left_out };
}

const weightiestFirst = ["added", "extended", "differs", "unchanged"] as const;

/** Of a resource that came in several requests. */
export function joined(parts: readonly Outcome[]): Outcome {
  return {
    outcome: weightiestFirst.find((outcome) => parts.some((part) => part.outcome === outcome)) ?? "unchanged",
    left_out: parts.flatMap((part) => part.left_out),
  };
}
