import { z } from "zod";
import { endUser, modelName } from "./fields.ts";
import { limits } from "./limits.ts";
import type { Tokens } from "./session.ts";

const input = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("memory_store"), memory_store_id: z.string() }),
  z.strictObject({
    type: z.literal("sessions"),
    session_ids: z
      .array(z.string())
      .min(1)
      .max(limits.dreamSessionsMax)
      .refine((ids) => new Set(ids).size === ids.length, "names a session twice"),
  }),
]);

const outputBehavior = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("create_new") }),
  z.strictObject({ type: z.literal("update_existing"), memory_store_id: z.string() }),
]);

export const dreamCreate = z.strictObject({
  inputs: z.array(input).max(2),
  model: z.union([modelName, z.strictObject({ id: modelName, speed: z.literal("standard").nullish() })]),
  instructions: z.string().max(4096).nullish(),
  output_behavior: outputBehavior.default({ type: "create_new" }),
  drover: z.strictObject({ end_user: endUser.optional() }).optional(),
});

export type DreamCreate = z.infer<typeof dreamCreate>;

export const dreamStatuses = ["pending", "running", "completed", "failed", "canceled"] as const;

export interface Dream {
  type: "dream";
  id: string;
  status: (typeof dreamStatuses)[number];
  inputs: z.infer<typeof input>[];
  model: { id: string; speed: "standard" };
  instructions: string | null;
  output_behavior: z.infer<typeof outputBehavior>;
  outputs: { type: "memory_store"; memory_store_id: string }[];
  session_id: string;
  usage: Tokens;
  error: { type: string; message: string } | null;
  drover: { end_user: string | null };
  created_at: string;
  ended_at: string | null;
  archived_at: string | null;
}
