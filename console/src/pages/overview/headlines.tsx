import { Paper, SimpleGrid, Text } from "@mantine/core";
import type { Figures } from "drover/client";
import { count } from "../../parts/format.ts";
import { measures, shown } from "./measures.ts";

const several = (amount: number, thing: string) => `${count(amount)} ${thing}${amount === 1 ? "" : "s"}`;

function headlinesOf(totals: Figures): { title: string; value: string; note: string }[] {
  const { input_tokens, cache_read_input_tokens: cached, cache_creation_input_tokens } = totals.tokens;
  const prompts = input_tokens + cached + cache_creation_input_tokens;
  const figure = (name: keyof typeof measures) => shown(measures[name], totals);
  return [
    { title: "Sessions started", value: figure("sessions"), note: several(totals.failed_turns, "failed turn") },
    { title: "Model latency", value: figure("modelMedian"), note: `median; p95 is ${figure("modelSlow")}` },
    { title: "Tool latency", value: figure("toolMedian"), note: `median; p95 is ${figure("toolSlow")}` },
    {
      title: "Errors",
      value: figure("errors"),
      note: `${count(totals.model_errors)} model, ${count(totals.tool_errors)} tool`,
    },
    {
      title: "Tokens",
      value: figure("tokens"),
      note: `${Math.round((100 * cached) / (prompts || 1))}% of input cached`,
    },
    {
      title: "Cost",
      value: figure("cost"),
      note: totals.unpriced_requests
        ? several(totals.unpriced_requests, "unpriced request")
        : several(totals.model_requests, "request"),
    },
  ];
}

export function Headlines({ totals }: { totals: Figures }) {
  return (
    <SimpleGrid cols={{ base: 2, xs: 3, lg: 6 }} spacing="sm">
      {headlinesOf(totals).map(({ title, value, note }) => (
        <Paper key={title} role="group" aria-label={title} px="md" py="sm">
          <Text size="xs" fw={600} c="dimmed">
            {title}
          </Text>
          <Text fz={24} fw={600} lh={1.4}>
            {value}
          </Text>
          <Text size="xs" c="dimmed">
            {note}
          </Text>
        </Paper>
      ))}
    </SimpleGrid>
  );
}
