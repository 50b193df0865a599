import { z } from "zod";
import { limits } from "../protocol/limits.ts";

const seconds = z
  .number()
  .min(0)
  .max(limits.drainMsMax / 1000);

export const turnsKeys = {
  turns: z
    .strictObject({
      running_max: z.int().min(1).max(limits.turnsAtOnceMax).default(limits.turnSlots),
      waiting_max: z.int().min(0).max(limits.turnsWaitingMax).default(limits.turnsWaiting),
      tenant_running_max: z.int32().min(1).optional(),
      tenant_waiting_max: z.int32().min(0).optional(),
    })
    .prefault({}),
  node: z
    .strictObject({
      drain_seconds: seconds.default(limits.drainMs / 1000),
      linger_seconds: seconds.default(0),
      memory_max_mb: z.int32().min(1).optional(),
    })
    .prefault({}),
};
