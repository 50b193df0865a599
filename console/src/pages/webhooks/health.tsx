import { Group } from "@mantine/core";
import { State } from "../../parts/facts.tsx";
import { count } from "../../parts/format.ts";
import type { Endpoint } from "./dialogs.tsx";

export function Health({ endpoint: { enabled, deliveries } }: { endpoint: Endpoint }) {
  return (
    <Group gap={4}>
      {enabled ? <State color="green">Enabled</State> : <State>Disabled</State>}
      {deliveries.pending > 0 && <State color="yellow">{count(deliveries.pending)} pending</State>}
      {deliveries.failed > 0 && <State color="red">{count(deliveries.failed)} failed</State>}
    </Group>
  );
}
