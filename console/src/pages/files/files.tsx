import { ActionIcon, Box, Button, Group, SegmentedControl, Stack, Tooltip } from "@mantine/core";
import { useDidUpdate } from "@mantine/hooks";
import type { Session } from "drover/client";
import { Download, RefreshCw } from "lucide-react";
import { useState } from "react";
import { useMay } from "../../api/caller.ts";
import { download } from "../../api/download.ts";
import { queries, useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Browser } from "./browser.tsx";
import { Changes } from "./changes.tsx";
import { Outputs } from "./outputs.tsx";
import { NoSandbox, SandboxChoice } from "./sandboxes.tsx";

/** Reading the present freezes a running sandbox for a moment, so files are not polled. */
const refresh = () => void queries.invalidateQueries();

export default function Files({ session }: { session: Session }) {
  const { sandboxes } = session.drover;
  const views = ["Workspace", "Changes", ...(useMay("files:read") ? ["Outputs"] : [])];
  const [view, setView] = useState("Workspace");
  const [chosen, choose] = useState<string>();
  const attached = sandboxes.find(({ name }) => name === chosen) ?? sandboxes[0];
  const point = attached && { session: session.id, sandbox: attached.name };
  useDidUpdate(refresh, [session.status, attached?.id]);

  const save = useChange((sandbox: string) => {
    const request = { params: { session: session.id }, query: { sandbox } };
    return download(
      drover.fetch("GET", "/drover/v1/sessions/:session/workspace", request),
      `${session.id}-${sandbox}.tar`,
    );
  });
  return (
    <Box flex={1} mih={0} style={{ overflowY: "auto" }}>
      <Stack p="md" gap="sm" key={session.id}>
        <Group gap="xs">
          <SegmentedControl size="xs" aria-label="View" data={views} value={view} onChange={setView} />
          {point && view !== "Outputs" && <SandboxChoice session={session} value={point.sandbox} onChange={choose} />}
          <Group gap="xs" ml="auto">
            <Tooltip label="Read again">
              <ActionIcon variant="default" size={30} aria-label="Read again" onClick={refresh}>
                <RefreshCw size={14} />
              </ActionIcon>
            </Tooltip>
            {point && (
              <Button
                size="xs"
                variant="default"
                leftSection={<Download size={14} />}
                loading={save.isPending}
                onClick={() => save.mutate(point.sandbox)}
              >
                Workspace as tar
              </Button>
            )}
          </Group>
        </Group>
        {view === "Outputs" && <Outputs session={session.id} />}
        {view === "Workspace" && (point ? <Browser key={point.sandbox} point={point} /> : <NoSandbox />)}
        {view === "Changes" && (point ? <Changes point={point} /> : <NoSandbox />)}
      </Stack>
    </Box>
  );
}
