import { z } from "zod";

/** What a session may spend. */

export const budget = z.strictObject({
  type: z.literal("limit"),
  max_list_cost: z.strictObject({
    amount: z.string().regex(/^(0|[1-9]\d{0,14})$/, "must be whole cents, as a string"),
    currency: z.literal("USD"),
  }),
});

const allowance = z.int().min(0).nullish();

export const allowances = z.strictObject({
  tokens: allowance,
  steps: allowance,
  tool_calls: allowance,
  active_seconds: allowance,
});
