import { Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";

export function Labelled({ label, children }: { label: ReactNode; children: ReactNode }) {
  return (
    <Stack gap={4} miw={0}>
      <Text component="div" size="xs" fw={600} c="dimmed">
        {label}
      </Text>
      {children}
    </Stack>
  );
}
