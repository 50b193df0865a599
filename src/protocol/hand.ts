import { z } from "zod";
import type { ToolResult } from "./content.ts";
import { idPattern } from "./ids.ts";
import { sandboxToolNames } from "./tools.ts";

/** The messages between a server and a hand: one JSON object a line. docs/hand-protocol.md describes them. */
export const handProtocol = 1;

export const handSocketName = "hand.sock";

const id = z.string().regex(idPattern);
const session = z.object({ tenant: id, id });
const call = { session, epoch: z.int().min(1), journal: id, call_id: id };

export const handRequest = z.discriminatedUnion("method", [
  z.object({ method: z.literal("hello"), protocol: z.int() }),
  z.object({ method: z.literal("execute"), ...call, name: z.enum(sandboxToolNames), input: z.unknown() }),
  z.object({ method: z.literal("cancel"), ...call }),
  z.object({ method: z.literal("release"), session, call_ids: z.array(id) }),
  z.object({ method: z.literal("destroy"), session }),
  z.object({ method: z.literal("import"), session, transfer: id, data: z.string().nullable() }),
  z.object({ method: z.literal("export"), session, transfer: id, chunk: z.int().min(0) }),
  z.object({ method: z.literal("goodbye") }),
]);

export type HandRequest = z.infer<typeof handRequest>;
export type HandMethod = HandRequest["method"];
export type HandRequestOf<Method extends HandMethod> = Extract<HandRequest, { method: Method }>;

export type CallOutcome =
  | Readonly<{ status: "finished"; result: ToolResult }>
  /** Cancelled before it began. It never will. */
  | Readonly<{ status: "cancelled" }>
  /** It was started by a hand that has since died, or is on record in another journal. */
  | Readonly<{ status: "unknown" }>
  /** A newer brain has taken the session. */
  | Readonly<{ status: "stale" }>;

export interface HandResults {
  hello: { protocol: number; journal: string; pid: number };
  execute: CallOutcome;
  cancel: CallOutcome;
  release: null;
  destroy: null;
  import: null;
  /** Base64, or null after the last chunk. */
  export: { data: string | null };
  goodbye: null;
}

/** `n` pairs a reply with its request. */
export type HandReply = { n: number; result: HandResults[HandMethod] } | { n: number; error: string };
