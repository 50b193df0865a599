import { SimpleGrid, TextInput } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { openForm } from "../../parts/form.tsx";
import { bytes, count, dollars } from "../../parts/format.ts";

type Bounds = ReplyOf<"GET", "/drover/v1/quotas">["end_user_quotas"];
export type QuotaName = keyof Bounds;

/** `unit` is how many of what the API counts make one of what a person types. */
export const quotas = {
  sessions: { title: "Sessions", label: "Sessions", unit: 1, show: count },
  sandboxes: { title: "Sandboxes", label: "Sandboxes", unit: 1, show: count },
  storage_bytes: { title: "Storage", label: "Storage, in MiB", unit: 2 ** 20, show: bytes },
  spend_cents: {
    title: "Spend this month",
    label: "Spend a month, in dollars",
    unit: 100,
    show: (cents: number) => dollars(cents / 100),
  },
} satisfies Record<QuotaName, object>;

export const quotaNames = Object.keys(quotas) as QuotaName[];

type Terms = Partial<Record<QuotaName, number | "unlimited" | null>>;

function termOf(name: QuotaName, typed: string): Terms[QuotaName] {
  const text = typed.trim().toLowerCase();
  if (text === "" || text === "unlimited") return text || null;
  if (!/^\d+(\.\d+)?$/.test(text))
    throw new Error(`${quotas[name].label}: write a number, or "unlimited", or nothing.`);
  return Math.round(Number(text) * quotas[name].unit);
}

export function editQuotas(title: string, bounds: Bounds, send: (terms: Terms) => Promise<unknown>): void {
  const textOf = (name: QuotaName, limit = bounds[name].limit) =>
    limit === null ? "unlimited" : `${limit / quotas[name].unit}`;
  openForm({
    title,
    verb: "Save",
    initial: Object.fromEntries(quotaNames.map((name) => [name, bounds[name].is_default ? "" : textOf(name)])),
    fields: (form) => (
      <SimpleGrid cols={{ base: 1, xs: 2 }}>
        {quotaNames.map((name) => (
          <TextInput
            key={name}
            label={quotas[name].label}
            placeholder={bounds[name].is_default ? `The default: ${textOf(name)}` : "The default"}
            {...form.getInputProps(name)}
          />
        ))}
      </SimpleGrid>
    ),
    send: async (typed) => send(Object.fromEntries(quotaNames.map((name) => [name, termOf(name, typed[name] ?? "")]))),
  });
}
