import { Anchor, Button, Group, Menu, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { ChevronDown, ScrollText } from "lucide-react";
import { useMayTenantWide } from "../../api/caller.ts";
import { download } from "../../api/download.ts";
import { useChange, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { State } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { KeyName, SessionLink, ShortId } from "../../parts/names.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { type AuditRecord, Filters, types, useFilters } from "./filters.tsx";
import { verifyTrail } from "./verify.tsx";

export default function Trail() {
  const { pairs, query } = useFilters();
  const records = useList("/drover/v1/audit", { query: { ...query, limit: 50 } }, { steady: true });
  const mayVerify = useMayTenantWide("admin");
  const exporting = useChange((format: "csv" | "jsonl") =>
    download(drover.fetch("GET", "/drover/v1/audit/export", { query: { ...query, format } }), `audit.${format}`),
  );
  return (
    <Page
      title="Audit"
      about="Who did what, newest first. It holds ids, names and numbers, and no content."
      actions={
        <>
          <Menu position="bottom-end">
            <Menu.Target>
              <Button variant="default" rightSection={<ChevronDown size={14} />} loading={exporting.isPending}>
                Export
              </Button>
            </Menu.Target>
            <Menu.Dropdown>
              <Menu.Item onClick={() => exporting.mutate("csv")}>CSV</Menu.Item>
              <Menu.Item onClick={() => exporting.mutate("jsonl")}>JSON Lines</Menu.Item>
            </Menu.Dropdown>
          </Menu>
          {mayVerify && <Button onClick={verifyTrail}>Verify</Button>}
        </>
      }
    >
      <Filters />
      <Listing
        label="Records"
        query={records}
        keyOf={({ seq }) => seq}
        empty={
          <Empty
            icon={ScrollText}
            title={pairs.length > 0 ? "No record fits these filters" : "Nothing has happened yet"}
          />
        }
        columns={[
          { title: "When", cell: ({ at }) => <Time at={at} exactly />, from: "sm" },
          {
            title: "What",
            cell: (record) => (
              <>
                <Anchor
                  component="button"
                  inherit
                  c="inherit"
                  fw={550}
                  style={{ whiteSpace: "nowrap" }}
                  onClick={() => show(record)}
                >
                  {types[record.type]}
                </Anchor>
                <Text size="xs" c="dimmed" hiddenFrom="sm">
                  <Time at={record.at} />, <KeyName id={record.actor} />
                </Text>
              </>
            ),
          },
          { title: "On", cell: objectOf, from: "md" },
          { title: "Outcome", cell: ({ outcome }) => outcome && <State color={colourOf(outcome)}>{outcome}</State> },
          {
            title: "Actor",
            cell: ({ actor }) => (
              <Text inherit truncate maw={180}>
                <KeyName id={actor} />
              </Text>
            ),
            from: "sm",
          },
          { title: "Session", cell: ({ session_id }) => session_id && <SessionLink id={session_id} />, from: "md" },
        ]}
      />
    </Page>
  );
}

function show(record: AuditRecord): void {
  const known = Object.fromEntries(Object.entries(record).filter(([, value]) => value !== null));
  modals.open({ title: `Record ${record.seq}`, size: "lg", children: <Verbatim value={known} maxHeight="none" /> });
}

function objectOf({ tool, host, rule, subject, detail }: AuditRecord) {
  const words = [detail?.route, detail?.target, tool, host, rule && `(${rule})`].filter(Boolean).join(" ");
  return (
    <Group gap="xs" c="dimmed">
      {words ? (
        <Text ff="monospace" size="xs" style={{ overflowWrap: "anywhere" }}>
          {words}
        </Text>
      ) : (
        subject && <ShortId id={subject} />
      )}
    </Group>
  );
}

function colourOf(outcome: string): string | undefined {
  if (/^(deny|block|failed|4\d\d)$/.test(outcome)) return "red";
  return /^(ask|unknown)$/.test(outcome) ? "yellow" : undefined;
}
