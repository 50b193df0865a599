import { Alert, Button, Paper, Skeleton, Stack, Text, ThemeIcon } from "@mantine/core";
import { CircleAlert, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { isUnreachable } from "../api/queries.ts";

/** What stands in for content that is loading, has failed or does not exist. */

export interface Query<Data> {
  readonly data: Data | undefined;
  readonly error: Error | null;
  refetch(): unknown;
}

/** What was read stays on screen while the server is away, but not once the server has refused it. */
export function Loaded<Data>({ query, children }: { query: Query<Data>; children: (data: Data) => ReactNode }) {
  const { data, error } = query;
  if (data !== undefined && (!error || isUnreachable(error))) return children(data);
  return error ? <Failure error={error} retry={() => void query.refetch()} /> : <Loading />;
}

export function Loading() {
  return (
    <Stack gap="xs" role="status" aria-label="Loading">
      {["100%", "100%", "60%"].map((width, index) => (
        <Skeleton key={index} height={32} width={width} />
      ))}
    </Stack>
  );
}

export function Failure({ error, title, retry }: { error: unknown; title?: string; retry?: () => void }) {
  return (
    <Alert
      color="red"
      title={title}
      icon={<CircleAlert size={18} />}
      style={{ overflowWrap: "anywhere", whiteSpace: "pre-line", flex: "none" }}
    >
      <Stack gap="xs" align="flex-start">
        {error instanceof Error ? error.message : String(error)}
        {retry && (
          <Button size="xs" variant="default" onClick={retry}>
            Try again
          </Button>
        )}
      </Stack>
    </Alert>
  );
}

interface EmptyProps {
  readonly icon: LucideIcon;
  readonly title: string;
  /** What would be here, and how it gets here. */
  readonly about?: ReactNode;
  readonly children?: ReactNode;
}

export function Empty({ icon: Icon, title, about, children }: EmptyProps) {
  return (
    <Paper py={48} px="md" style={{ borderStyle: "dashed" }}>
      <Stack align="center" gap="xs" ta="center">
        <ThemeIcon size={44} radius="xl" variant="light">
          <Icon size={22} />
        </ThemeIcon>
        <Text fw={600}>{title}</Text>
        {about && (
          <Text size="sm" c="dimmed" maw={440}>
            {about}
          </Text>
        )}
        {children}
      </Stack>
    </Paper>
  );
}
