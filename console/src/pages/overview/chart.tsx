import "@mantine/charts/styles.css";
import { BarChart, LineChart } from "@mantine/charts";
import { Box, Button, Group, Paper, Stack, Title } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import type { Overview, Range, Share } from "drover/client";
import { ChartColumn, Table } from "lucide-react";
import { type Column, Rows } from "../../parts/listing.tsx";
import { colourOf } from "./colours.ts";
import { type Measure, shown } from "./measures.ts";

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const labels: Record<Range, Intl.DateTimeFormat> = {
  hour: new Intl.DateTimeFormat("en", clock),
  day: new Intl.DateTimeFormat("en", clock),
  week: new Intl.DateTimeFormat("en", { weekday: "short", ...clock }),
  // These steps are days of UTC, and midnight there is the day before in half the world.
  month: new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" }),
};

const height = 190;

interface ChartProps {
  readonly title: string;
  readonly measure: Measure;
  readonly overview: Overview;
  readonly shares: readonly Share[];
  /** Lines, for what cannot be stacked because it does not add up. */
  readonly asLines?: boolean;
}

/** A measure over time, for each share, as a chart or as a table of the same numbers. */
export function Chart({ title, measure, overview, shares, asLines }: ChartProps) {
  const [asTable, view] = useDisclosure();
  const steps = overview.times.map((at, step) => ({ step, time: labels[overview.range].format(new Date(at)) }));
  const valuesAt = (step: number) =>
    shares.map((share, index) => [`share${index}`, share.steps[step] && measure.of(share.steps[step])] as const);
  const chart = {
    h: height,
    data: steps.map(({ step, time }) => ({ time, ...Object.fromEntries(valuesAt(step)) })),
    dataKey: "time",
    series: shares.map(({ name }, index) => ({ name: `share${index}`, label: name, color: colourOf(index) })),
    valueFormatter: measure.format,
    tickLine: "none",
    strokeDasharray: "2 4",
    xAxisProps: { minTickGap: 24, interval: "equidistantPreserveStart" },
    yAxisProps: { width: 60, allowDecimals: measure.isFractional ?? false },
  } as const;
  const columns: Column<(typeof steps)[number]>[] = [
    { title: "From", cell: ({ time }) => <span style={{ whiteSpace: "nowrap" }}>{time}</span> },
    { title: "All", numeric: true, cell: ({ step }) => shown(measure, overview.steps[step]) },
    ...shares.map((share) => ({
      title: share.name,
      numeric: true,
      cell: ({ step }: { step: number }) => shown(measure, share.steps[step]),
    })),
  ];

  return (
    <Paper component="section" aria-label={title} p="md" miw={0}>
      <Stack gap="sm">
        <Group justify="space-between" wrap="nowrap">
          <Title order={2} size="h3">
            {title}
          </Title>
          <Button
            size="compact-xs"
            variant="default"
            leftSection={asTable ? <ChartColumn size={12} /> : <Table size={12} />}
            aria-label={`Show ${title} as a ${asTable ? "chart" : "table"}`}
            onClick={view.toggle}
          >
            {asTable ? "Chart" : "Table"}
          </Button>
        </Group>
        {asTable ? (
          <Box h={height} display="grid" style={{ gridTemplate: "100% / 100%" }}>
            <Rows
              label={`${title} over time`}
              items={steps.toReversed()}
              columns={columns}
              keyOf={({ step }) => step}
            />
          </Box>
        ) : asLines ? (
          <LineChart
            {...chart}
            curveType="linear"
            connectNulls={false}
            strokeWidth={1.5}
            dotProps={{ r: 1.5 }}
            lineChartProps={{ title }}
          />
        ) : (
          <BarChart {...chart} type="stacked" barChartProps={{ title, barCategoryGap: "15%" }} />
        )}
      </Stack>
    </Paper>
  );
}
