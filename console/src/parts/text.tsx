import { ActionIcon, Box, Code, CopyButton, Group, Text, Tooltip } from "@mantine/core";
import { Check, Copy as CopyIcon } from "lucide-react";
import { Revealed } from "./revealed.tsx";

/** Text that is shown exactly as it is, and can be copied. */

export function Copy({ text, label }: { text: string; label: string }) {
  return (
    <CopyButton value={text}>
      {({ copied, copy }) => (
        <Tooltip label={copied ? "Copied" : label}>
          <ActionIcon variant="subtle" color="gray" size="sm" onClick={copy} aria-label={label}>
            {copied ? <Check size={13} /> : <CopyIcon size={13} />}
          </ActionIcon>
        </Tooltip>
      )}
    </CopyButton>
  );
}

export function Id({ id }: { id: string }) {
  return (
    <Group component="span" display="inline-flex" gap={2} wrap="nowrap" maw="100%">
      <Text span ff="monospace" size="xs" c="dimmed" truncate>
        {id}
      </Text>
      <Copy text={id} label="Copy the id" />
    </Group>
  );
}

/** Anything but a string is shown as JSON. */
export function Verbatim({ value, maxHeight = 360 }: { value: unknown; maxHeight?: number | "none" }) {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
  return (
    <Box pos="relative" miw={0}>
      <Code
        block
        tabIndex={0}
        mah={maxHeight}
        pr={36}
        bg="var(--surface)"
        style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}
      >
        <Revealed>{text}</Revealed>
      </Code>
      <Box pos="absolute" top={8} right={8}>
        <Copy text={text} label="Copy" />
      </Box>
    </Box>
  );
}
