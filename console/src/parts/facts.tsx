import { Badge, Box, Group, Paper, SimpleGrid, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { RowLink } from "./listing.tsx";

/** Values under their labels. One that is missing is left out. */
export function Facts({ of }: { of: Readonly<Record<string, ReactNode>> }) {
  const known = Object.entries(of).filter(([, value]) => Boolean(value) || value === 0);
  return (
    <Paper p="md">
      <SimpleGrid component="dl" m={0} cols={{ base: 2, md: 4 }}>
        {known.map(([label, value]) => (
          <Box key={label} miw={0}>
            <Text component="dt" size="xs" fw={600} c="dimmed" mb={2}>
              {label}
            </Text>
            <Box component="dd" m={0} style={{ overflowWrap: "anywhere" }}>
              {value}
            </Box>
          </Box>
        ))}
      </SimpleGrid>
    </Paper>
  );
}

/** A badge that is never cut short, however narrow its column. */
export function State({ color = "gray", children }: { color?: string; children: ReactNode }) {
  return (
    <Badge component="span" color={color} miw="max-content">
      {children}
    </Badge>
  );
}

export function Tags({ of }: { of: readonly string[] }) {
  return (
    <Group gap={4}>
      {of.map((tag, index) => (
        <Badge key={index} color="gray" fw={500} title={tag}>
          {tag}
        </Badge>
      ))}
    </Group>
  );
}

interface NamedProps {
  readonly name: ReactNode;
  readonly to?: string;
  readonly about?: ReactNode;
  readonly archivedAt?: string | null;
}

/** The first cell of a row: a name, and a line about it. */
export function Named({ name, to, about, archivedAt }: NamedProps) {
  return (
    <Box miw={120} style={{ overflowWrap: "anywhere" }}>
      <Group gap="xs" fw={550}>
        {to ? <RowLink to={to}>{name}</RowLink> : name}
        {archivedAt && <State>Archived</State>}
      </Group>
      {about && (
        <Text component="div" size="xs" c="dimmed" lineClamp={2}>
          {about}
        </Text>
      )}
    </Box>
  );
}

/** The line under the title of a resource's page. */
export function About({ description, archived_at }: { description?: string | null; archived_at: string | null }) {
  return (
    <Group gap="xs" style={{ overflowWrap: "anywhere" }}>
      {archived_at && <State>Archived</State>}
      {description}
    </Group>
  );
}
