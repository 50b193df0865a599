import { z } from "zod";
import { limits } from "./limits.ts";
import { matchesAny } from "./text.ts";

/**
 * A mark says that something holds untrusted content, and names where that came from, as in `host:example.com`. It
 * belongs to a whole thread, sandbox, memory version or blackboard value, and is never taken off.
 */
export type Mark = string;

/** What a thread has read. Neither list ever shrinks. */
export interface Exposure {
  readonly marks: readonly Mark[];
  /** The tools that have given it private data. */
  readonly private: readonly string[];
}

const markKinds = ["host", "file", "repository", "volume", "tool", "tool_list", "peer"] as const;
export type MarkKind = (typeof markKinds)[number];

/** Names a source that an agent trusts. `*` stands for any text. */
export const markPattern = z
  .string()
  .max(256)
  .regex(new RegExp(`^(${markKinds.join("|")}):.`), `must begin with one of ${markKinds.join(":, ")}:`);

/** Marks that another installation has sent. */
export const marks = z
  .array(
    z
      .string()
      .max(limits.markCharsMax)
      .regex(/^[\w.:/@-]+$/, "must be a mark"),
  )
  .max(limits.marksMax);

/** The mark that content from this source gets: none if it is trusted. */
export function marksFrom(kind: MarkKind, name: string, trusted: readonly string[] = []): Mark[] {
  const source = `${kind}:${name}`;
  // An outsider may have chosen the name, and a person will read it when asked for approval.
  return matchesAny(trusted, source) ? [] : [source.replace(/[^\w.:/@-]/g, "_").slice(0, limits.markCharsMax)];
}

/** The same list if nothing is new. One mark decides as much as many, so only the first few are kept. */
export function withMarks(before: readonly Mark[], more: readonly Mark[] | undefined): readonly Mark[] {
  if (!more || before.length >= limits.marksMax || more.every((mark) => before.includes(mark))) return before;
  return [...new Set([...before, ...more])].slice(0, limits.marksMax);
}

/** A request of a sandbox that would change something with a credential. */
export const credentialedWrite = z.object({
  method: z.string(),
  /** With no query. */
  url: z.string(),
  /** The id of the credential or repository. */
  credential: z.string(),
  /** For a push, what it would update. */
  refs: z.array(z.string()).optional(),
});

export type CredentialedWrite = z.infer<typeof credentialedWrite>;

/** What a person has decided for the rest of a turn. A write is allowed only to the call that asked. */
export type Grant = Readonly<
  | { type: "host"; host: string }
  | { type: "tool"; name: string }
  | { type: "write"; write: CredentialedWrite; allowed: boolean; call_id: string }
>;
