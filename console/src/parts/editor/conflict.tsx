import { Alert, Button, Group, Stack } from "@mantine/core";
import { GitMerge } from "lucide-react";
import { Diff } from "../diff.tsx";
import { type Definition, merge } from "./definition.ts";
import { fromYaml, toYaml } from "./yaml.ts";

interface ConflictProps {
  readonly before: Definition;
  readonly mine: Definition | string;
  readonly theirs: Definition;
  readonly onMerge: () => void;
  readonly onDiscard: () => void;
}

const takeFocus = (element: HTMLElement | null) => element?.focus();

function clashesOf({ before, mine, theirs }: ConflictProps): readonly string[] {
  try {
    return merge(before, typeof mine === "string" ? fromYaml(mine) : mine, theirs).clashes;
  } catch {
    // YAML that is being typed. It cannot be merged until it can be read.
    return [];
  }
}

export function Conflict(props: ConflictProps) {
  const clashes = clashesOf(props);
  return (
    <Alert
      ref={takeFocus}
      tabIndex={-1}
      color="yellow"
      variant="outline"
      icon={<GitMerge size={18} />}
      title="Someone else changed this while you were editing"
      styles={{ root: { outline: "none", scrollMarginBottom: 96 }, body: { minWidth: 0 } }}
    >
      <Stack gap="xs">
        Nothing has been saved, and what you typed is still here. Their change is below.
        {clashes.length > 0 && <b>You have both changed {clashes.join(", ")}. There, yours would replace theirs.</b>}
        <Group gap="xs">
          <Button size="xs" onClick={props.onMerge}>
            Merge into my draft
          </Button>
          <Button size="xs" variant="default" onClick={props.onDiscard}>
            Discard my draft
          </Button>
        </Group>
        <Diff before={toYaml(props.before)} after={toYaml(props.theirs)} />
      </Stack>
    </Alert>
  );
}
