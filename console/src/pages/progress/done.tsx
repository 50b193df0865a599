import { Group, Progress, Text } from "@mantine/core";

export function Done({ done, of }: { done: number; of: number }) {
  if (of === 0) return null;
  const words = `${done} of ${of} completed`;
  return (
    <Group gap="xs" wrap="nowrap">
      <Text size="xs" c="dimmed">
        {words}
      </Text>
      <Progress w={120} value={(100 * done) / of} aria-label={words} />
    </Group>
  );
}
