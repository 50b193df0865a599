import { z } from "zod";
import { jsonObject } from "./fields.ts";
import { idPattern } from "./ids.ts";
import { limits } from "./limits.ts";
import { driverName, handLabels, isolations, quotas } from "./sandbox.ts";

/** What a hand on another machine tells the servers' API, and what it is told. docs/hand-protocol.md describes both. */

export const announcePath = "/hands/announce";

const count = z.int().min(0);
const load = z.object({ running: count, paused: count, stopped: count, warm: count, calls: count });

/** A hand's sandboxes by state, those that its pools keep started, and the calls that it is running. */
export type HandLoad = z.infer<typeof load>;

/** Where servers dial it. An IPv6 address is in brackets. */
export const handAddress = z
  .string()
  .max(300)
  .regex(/^(\[[\da-f:.]+\]|[\w.-]+):[1-9]\d{0,4}$/i, "must be HOST:PORT")
  .refine((address) => URL.canParse(`tls://${address}`), "must be HOST:PORT");

const driver = z.object({
  name: driverName,
  isolation: z.enum(isolations),
  unavailable: z.string().nullable(),
  quotas: z.record(quotas.keyof(), z.enum(["kernel", "watched", "none"])),
  shows_volumes: z.boolean(),
});

/** All that is read of an announcement before its protocol is known to be ours. */
export const announcementHead = z.object({ protocol: z.int(), version: z.string().max(64), sent_at: z.int() });

export const announcement = announcementHead.extend({
  /** That of its journal. */
  id: z.string().regex(idPattern),
  address: handAddress,
  /** The fingerprint of the servers that it answers, or null before it has been told of any. */
  trusts: z.string().nullable(),
  state: z.enum(["ready", "draining", "left"]),
  labels: handLabels,
  capacity: z.int().min(1).max(limits.sandboxesLiveMax),
  drivers: z.array(driver),
  tools: z.array(z.object({ name: z.string(), description: z.string(), input_schema: jsonObject })),
  load,
});

export type Announcement = z.infer<typeof announcement>;

export const welcome = z.object({
  /** The `sent_at` of the announcement that this answers. */
  answers: z.int(),
  /** The fingerprint of the key with which every server of this installation dials. */
  servers: z.string(),
  lost_after_ms: z.int(),
  drain_ms: z.int(),
  /** While it drains: how many of its sandboxes have been found unable to leave it. */
  staying: z.int(),
});

export type Welcome = z.infer<typeof welcome>;

/** `unreachable` may pass, and its sandboxes wait. Those of one that is `lost` or has `left` go elsewhere. */
export type HandState = "connected" | "draining" | "unreachable" | "lost" | "left";
