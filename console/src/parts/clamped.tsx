import { Text } from "@mantine/core";

/** A few lines of a long text, for a table's cell. */
export function Clamped({ text, lines = 3, isCode }: { text: string | null; lines?: number; isCode?: boolean }) {
  return (
    <Text
      size={isCode ? "xs" : "sm"}
      ff={isCode ? "monospace" : undefined}
      lineClamp={lines}
      maw={380}
      title={text ?? undefined}
      style={{ overflowWrap: "anywhere" }}
    >
      {text}
    </Text>
  );
}
