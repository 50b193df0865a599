import { Anchor, Button, type ButtonProps, Paper, Stack, Table, VisuallyHidden } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { Loaded, type Query } from "./states.tsx";

export interface Column<Item> {
  /** Without one, the column holds the row's actions. */
  readonly title?: string;
  readonly cell: (item: Item) => ReactNode;
  /** Numbers stand to the right. */
  readonly numeric?: boolean;
  /** Left out on screens narrower than this. */
  readonly from?: "sm" | "md" | "lg";
}

interface RowsProps<Item> {
  readonly label: string;
  readonly columns: readonly Column<Item>[];
  readonly keyOf: (item: Item) => string | number;
}

export function Rows<Item>({ label, items, columns, keyOf }: RowsProps<Item> & { items: readonly Item[] }) {
  const placeOf = ({ title, numeric, from }: Column<Item>) =>
    ({ ta: numeric || !title ? "right" : undefined, visibleFrom: from }) as const;
  return (
    <Paper role="region" aria-label={label} tabIndex={0} pos="relative" style={{ overflowX: "auto" }}>
      <Table
        highlightOnHover
        highlightOnHoverColor="var(--surface)"
        verticalSpacing={9}
        horizontalSpacing="md"
        tabularNums
      >
        <Table.Thead bg="var(--surface)">
          <Table.Tr>
            {columns.map((column, index) => (
              <Table.Th key={index} {...placeOf(column)} fz="xs" fw={600} c="dimmed" style={{ whiteSpace: "nowrap" }}>
                {column.title ?? <VisuallyHidden>Actions</VisuallyHidden>}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {items.map((item) => (
            <Table.Tr key={keyOf(item)}>
              {columns.map((column, index) => (
                <Table.Td key={index} {...placeOf(column)}>
                  {column.cell(item)}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </Paper>
  );
}

export interface Pages {
  readonly hasNextPage?: boolean;
  readonly isFetchingNextPage?: boolean;
  fetchNextPage?(): unknown;
}

export function ShowMore({ pages, ...button }: { pages: Pages } & ButtonProps) {
  return (
    pages.hasNextPage && (
      <Button
        variant="default"
        mx="auto"
        loading={pages.isFetchingNextPage}
        onClick={() => pages.fetchNextPage?.()}
        {...button}
      >
        Show more
      </Button>
    )
  );
}

/** A listing as a table, in all its states. */
export function Listing<Item>({
  query,
  empty,
  ...rows
}: RowsProps<Item> & { query: Query<readonly Item[]> & Pages; empty: ReactNode }) {
  return (
    <Loaded query={query}>
      {(items) => (
        <Stack gap="sm">
          {items.length > 0 ? <Rows {...rows} items={items} /> : empty}
          <ShowMore pages={query} />
        </Stack>
      )}
    </Loaded>
  );
}

/** The cell that names a row, and leads to its page. */
export function RowLink({ to, children }: { to: string; children: ReactNode }) {
  return (
    <Anchor component={Link} to={to} inherit fw={550} c="inherit" lineClamp={2} style={{ overflowWrap: "anywhere" }}>
      {children}
    </Anchor>
  );
}
