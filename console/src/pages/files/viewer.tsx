import { Button, Group, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { type ReactNode, useCallback } from "react";
import { download } from "../../api/download.ts";
import { limits } from "../../api/limits.ts";
import { settingsOf, useChange } from "../../api/queries.ts";
import { Folded } from "../../parts/folded.tsx";
import { bytes } from "../../parts/format.ts";
import { Revealed } from "../../parts/revealed.tsx";
import { Loaded } from "../../parts/states.tsx";
import { type Content, contentOf } from "./content.ts";
import classes from "./files.module.css";

const viewedBytesMax = 8 * 2 ** 20;

export interface Bounds {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
}

interface ViewerProps {
  readonly name: string;
  readonly size: number;
  /** Changes whenever the content may have. */
  readonly version: unknown;
  readonly read: (bounds?: Bounds) => Promise<Response>;
}

export function Viewer({ name, size, version, read }: ViewerProps) {
  const isViewed = size <= viewedBytesMax;
  const content = useQuery({
    queryKey: ["file", version],
    queryFn: async ({ signal }) => {
      const response = await read({ signal, timeoutMs: limits.consoleReadMs });
      return contentOf(new Uint8Array(await response.arrayBuffer()));
    },
    ...settingsOf({ enabled: isViewed }),
    structuralSharing: false,
    gcTime: 0,
  });
  const save = useChange(() => download(read(), name));
  return (
    <Stack component="section" aria-label="The file" gap="xs" miw={0}>
      <Group gap="xs" wrap="nowrap">
        <Text fw={600} size="sm" truncate>
          <Revealed>{name}</Revealed>
        </Text>
        <Text size="xs" c="dimmed" flex="1 0 auto">
          {bytes(size)}
        </Text>
        <Button
          size="xs"
          variant="default"
          flex="none"
          leftSection={<Download size={14} />}
          loading={save.isPending}
          onClick={() => save.mutate()}
        >
          Download
        </Button>
      </Group>
      {isViewed ? (
        <Loaded query={content}>{(data) => <Shown name={name} content={data} />}</Loaded>
      ) : (
        <Note>This file is over {bytes(viewedBytesMax)}. Download it to see it.</Note>
      )}
    </Stack>
  );
}

function Shown({ name, content }: { name: string; content: Content }) {
  if (content.type === "image") return <Picture name={name} image={content.image} />;
  if (content.type === "binary") return <Note>This is a binary file. Download it to open it.</Note>;
  return content.text ? <Folded text={content.text} lines={400} /> : <Note>This file is empty.</Note>;
}

function Picture({ name, image }: { name: string; image: Blob }) {
  const show = useCallback(
    (element: HTMLImageElement) => {
      const url = URL.createObjectURL(image);
      element.setAttribute("src", url);
      return () => URL.revokeObjectURL(url);
    },
    [image],
  );
  return <img ref={show} alt={name} className={classes.picture} />;
}

export function Note({ children }: { children: ReactNode }) {
  return <p className={classes.note}>{children}</p>;
}
