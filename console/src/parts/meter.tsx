import { Progress, Stack } from "@mantine/core";
import { count } from "./format.ts";

interface MeterProps {
  readonly label: string;
  readonly used: number;
  /** Null for none. */
  readonly limit: number | null;
  readonly show?: (amount: number) => string;
}

/** How much of something is in use. */
export function Meter({ label, used, limit, show = count }: MeterProps) {
  if (limit === null) return show(used);
  const share = limit === 0 ? 1 : used / limit;
  return (
    <Stack gap={4} miw={96} maw={180}>
      <span style={{ whiteSpace: "nowrap" }}>
        {show(used)} of {show(limit)}
      </span>
      <Progress
        aria-label={label}
        size={4}
        value={100 * Math.min(share, 1)}
        color={share >= 0.9 ? "orange" : undefined}
      />
    </Stack>
  );
}
