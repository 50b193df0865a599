import { Anchor, Box, Group, Stack, Text, Title } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "react-router";

interface PageProps {
  readonly title: string;
  /** The list that this page is an item of. */
  readonly parent?: { readonly to: string; readonly label: string };
  /** A line under the title. */
  readonly about?: ReactNode;
  readonly actions?: ReactNode;
  readonly children: ReactNode;
}

/** What scrolls as a whole. */
export function Sheet({ children }: { children: ReactNode }) {
  return (
    <Box flex={1} mih={0} style={{ overflowY: "auto" }}>
      <Stack maw={1240} mx="auto" p={{ base: "md", sm: "xl" }} gap="lg">
        {children}
      </Stack>
    </Box>
  );
}

/** The frame of every page that is one sheet. */
export function Page({ title, parent, about, actions, children }: PageProps) {
  return (
    <Sheet>
      <title>{`${title} · Drover`}</title>
      <Group justify="space-between" align="flex-end" gap="sm">
        <Stack gap={2} flex="1 1 280px" miw={0}>
          {parent && (
            <Anchor component={Link} to={parent.to} size="sm" w="fit-content">
              {parent.label}
            </Anchor>
          )}
          <Title style={{ overflowWrap: "anywhere" }}>{title}</Title>
          {about && (
            <Text component="div" size="sm" c="dimmed">
              {about}
            </Text>
          )}
        </Stack>
        {actions && <Group gap="xs">{actions}</Group>}
      </Group>
      {children}
    </Sheet>
  );
}

/** A titled part of a page. */
export function Section({ title, actions, children }: Pick<PageProps, "title" | "actions" | "children">) {
  return (
    <Stack component="section" gap="xs" miw={0}>
      <Group justify="space-between" mih={30}>
        <Title order={2}>{title}</Title>
        {actions && <Group gap="xs">{actions}</Group>}
      </Group>
      {children}
    </Stack>
  );
}
