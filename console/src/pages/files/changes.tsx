import { Accordion, Badge, Stack, Text } from "@mantine/core";
import type { FileDiff } from "drover/client";
import { useGet } from "../../api/queries.ts";
import { Patch } from "../../parts/diff.tsx";
import { bytes } from "../../parts/format.ts";
import { Revealed } from "../../parts/revealed.tsx";
import { Loaded } from "../../parts/states.tsx";
import classes from "./files.module.css";
import { type Point, readable } from "./point.ts";
import { Note } from "./viewer.tsx";

const colours = { added: "green", changed: "blue", removed: "red" };
/** How many patches are unfolded at first. */
const unfolded = 5;

function describe(side: NonNullable<FileDiff["before"]>): string {
  if (side.type === "link") return `a link to ${side.target}`;
  return side.type === "file" ? `${bytes(side.size_bytes)}, mode ${side.mode}` : `a ${side.type}, mode ${side.mode}`;
}

/** What differs between an event and a later point. With no `from`, it is all that the session has done. */
export function Changes({ point: { session, sandbox, event_id: to }, from }: { point: Point; from?: string }) {
  const diff = useGet("/drover/v1/sessions/:session/diff", { params: { session }, query: { sandbox, from, to } });
  return (
    <Loaded query={diff}>
      {({ data, omitted }) => {
        // A folder that came or went with files in it says nothing that they do not.
        const parents = new Set(data.map(({ path }) => path.slice(0, Math.max(path.lastIndexOf("/"), 0))));
        const changes = data.filter(({ path, status }) => status === "changed" || !parents.has(path));
        if (changes.length === 0) return <Note>Nothing in the workspace changed.</Note>;
        const patched = changes.flatMap(({ patch }, index) => (patch ? `${index}` : []));
        return (
          <Stack gap="xs" component="section" aria-label="Changes" key={`${sandbox} ${to}`}>
            <Accordion
              multiple
              variant="contained"
              defaultValue={patched.slice(0, unfolded)}
              keepMounted={false}
              transitionDuration={0}
              classNames={{ label: classes.change }}
            >
              {changes.map(({ path, status, before, after, patch }, index) => (
                <Accordion.Item key={path} value={`${index}`} bg="none">
                  <Accordion.Control>
                    <Badge color={colours[status]} size="sm" w={64} flex="none">
                      {status}
                    </Badge>{" "}
                    <span>
                      <Revealed>{readable(path)}</Revealed>
                    </span>
                  </Accordion.Control>
                  <Accordion.Panel>
                    {patch ? (
                      <Patch patch={patch} lines={40} />
                    ) : (
                      <Text size="sm" c="dimmed" style={{ overflowWrap: "anywhere" }}>
                        <Revealed>{`No text to compare: ${[before, after].flatMap((side) => (side ? describe(side) : [])).join(" → ")}`}</Revealed>
                      </Text>
                    )}
                  </Accordion.Panel>
                </Accordion.Item>
              ))}
            </Accordion>
            {omitted > 0 && <Note>{omitted} more paths differ.</Note>}
          </Stack>
        );
      }}
    </Loaded>
  );
}
