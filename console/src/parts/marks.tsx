import { Badge, Tooltip } from "@mantine/core";
import { ShieldAlert } from "lucide-react";

/** Where untrusted content came from. */
export function Marks({ marks }: { marks: readonly string[] }) {
  return (
    <Tooltip label={`Untrusted content came from ${marks.join(", ")}`} multiline maw={320}>
      <Badge color="orange" size="sm" maw={260} leftSection={<ShieldAlert size={12} />} tabIndex={0}>
        Untrusted: {marks[0]}
        {marks.length > 1 && ` +${marks.length - 1}`}
      </Badge>
    </Tooltip>
  );
}
