import { Group, SegmentedControl, SimpleGrid, Text, ThemeIcon } from "@mantine/core";
import type { Overview, Range, Share } from "drover/client";
import { ChartColumn } from "lucide-react";
import { useGet } from "../../api/queries.ts";
import { useAddress } from "../../parts/address.ts";
import { type Column, RowLink, Rows } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Chart } from "./chart.tsx";
import { colourOf } from "./colours.ts";
import { Headlines } from "./headlines.tsx";
import { type Measure, measures, shown } from "./measures.ts";

const ranges: Record<Range, string> = { hour: "Hour", day: "Day", week: "Week", month: "Month" };
const splits = { agent: "By agent", model: "By model" };
type Split = keyof typeof splits;

/** A choice that lives in the address, and its control. */
function useChoice<Value extends string>(name: string, labels: Record<Value, string>, usual: NoInfer<Value>) {
  const { get, set } = useAddress();
  const value = Object.hasOwn(labels, get(name) ?? "") ? (get(name) as Value) : usual;
  const control = (
    <SegmentedControl
      aria-label={name}
      size="xs"
      data={Object.entries<string>(labels).map(([each, label]) => ({ value: each, label }))}
      value={value}
      onChange={(next) => set(name, next)}
    />
  );
  return [value, control] as const;
}

export default function OverviewPage() {
  const [range, rangeControl] = useChoice("range", ranges, "day");
  const [split, splitControl] = useChoice("split", splits, "agent");
  const overview = useGet("/drover/v1/overview", { query: { range } }, { live: true, steady: true });
  return (
    <Page
      title="Overview"
      about={`What agents have done in the last ${range}.`}
      actions={
        <>
          {splitControl}
          {rangeControl}
        </>
      }
    >
      <Loaded query={overview}>{(data) => <Report overview={data} split={split} />}</Loaded>
    </Page>
  );
}

function Report({ overview, split }: { overview: Overview; split: Split }) {
  if (overview.agents.length === 0)
    return (
      <Empty
        icon={ChartColumn}
        title={`Nothing ran in the last ${overview.range}`}
        about="Sessions, latency, errors, tokens and cost show here a moment after an agent starts work."
      />
    );
  const shares = split === "agent" ? overview.agents : overview.models;
  // A session starts before any model is chosen.
  const volume = split === "agent" ? measures.sessions : measures.requests;
  const charts = { overview, shares };
  return (
    <>
      <Headlines totals={overview.totals} />
      <Rows
        label={splits[split]}
        items={shares}
        columns={columnsOf(split, shares, volume)}
        keyOf={({ id }) => id ?? ""}
      />
      <SimpleGrid cols={{ base: 1, md: 2 }} spacing="sm">
        <Chart {...charts} title={volume.title} measure={volume} />
        <Chart {...charts} title="Errors" measure={measures.errors} />
        <Chart {...charts} title="Tokens" measure={measures.tokens} />
        <Chart {...charts} title="Cost" measure={measures.cost} />
        <Chart {...charts} title="Model latency, p95" measure={measures.modelSlow} asLines />
        <Chart {...charts} title="Tool latency, p95" measure={measures.toolSlow} asLines />
      </SimpleGrid>
    </>
  );
}

/** This table is also the charts' legend. */
function columnsOf(split: Split, shares: readonly Share[], volume: Measure): Column<Share>[] {
  const column = (measure: Measure): Column<Share> => ({
    title: measure.title,
    numeric: true,
    cell: ({ totals }) => <span style={{ whiteSpace: "nowrap" }}>{shown(measure, totals)}</span>,
  });
  const { calls, errors, modelMedian, modelSlow, toolMedian, toolSlow, tokens, cost } = measures;
  return [
    {
      title: split === "agent" ? "Agent" : "Model",
      cell: (share) => (
        <Group gap="xs" wrap="nowrap" miw={150}>
          <ThemeIcon size={10} radius={3} color={colourOf(shares.indexOf(share))} />
          {split === "agent" && share.id ? (
            <RowLink to={`/sessions?agent_id=${share.id}`}>{share.name}</RowLink>
          ) : (
            <Text inherit fw={550} style={{ overflowWrap: "anywhere" }}>
              {share.name}
            </Text>
          )}
        </Group>
      ),
    },
    ...[volume, calls, errors, modelMedian, modelSlow, toolMedian, toolSlow, tokens, cost].map(column),
  ];
}
