import { Anchor, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { useMayTenantWide } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { Diff } from "../../parts/diff.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { Author, Operation, type Version } from "./version.tsx";

/** A memory's versions, and what the chosen one changed. The `present` one cannot be redacted. */
export function Versions({ store, memory, present }: { store: string; memory: string; present?: string }) {
  const mayRedact = useMayTenantWide("memory:write");
  const query = useList("/v1/memory_stores/:store/memory_versions", {
    params: { store },
    query: { memory_id: memory, view: "full" },
  });
  const read: readonly Version[] | undefined = query.data;
  // A version is listed once the one before it has been read too.
  const listed = query.hasNextPage ? read?.slice(0, -1) : read;
  const [chosenId, choose] = useState<string>();
  const index = Math.max(listed?.findIndex(({ id }) => id === chosenId) ?? 0, 0);
  const chosen = listed?.[index];
  const redact = ({ id }: Version) => ({
    label: "Redact",
    warning: "Its content and path are erased for good. Who wrote it, and when, stays on record.",
    run: () =>
      drover.post("/v1/memory_stores/:store/memory_versions/:version/redact", { params: { store, version: id } }),
  });
  return (
    <Section title="Versions">
      {chosen && <Change before={read?.[index + 1]} after={chosen} />}
      <Listing
        label="Versions"
        query={{ ...query, data: listed }}
        keyOf={({ id }) => id}
        empty={
          <Text size="sm" c="dimmed">
            It has none.
          </Text>
        }
        columns={[
          {
            title: "When",
            cell: ({ id, created_at }) => (
              <Anchor
                component="button"
                inherit
                fw={id === chosen?.id ? 700 : undefined}
                aria-pressed={id === chosen?.id}
                onClick={() => choose(id)}
              >
                <Time at={created_at} />
              </Anchor>
            ),
          },
          { title: "Change", cell: (version) => <Operation version={version} /> },
          { title: "By", cell: ({ created_by }) => <Author actor={created_by} />, from: "sm" },
          {
            cell: (version) => (
              <Actions
                inRow
                on="this version"
                actions={[mayRedact && !version.redacted_at && version.id !== present && redact(version)]}
              />
            ),
          },
        ]}
      />
    </Section>
  );
}

function Change({ before, after }: { before: Version | undefined; after: Version }) {
  const { marks } = after.drover;
  const notes = [
    after.redacted_at && "This version has been redacted.",
    before?.redacted_at && "The version before it has been redacted, so there is nothing to compare it with.",
    before?.path &&
      after.path &&
      before.path !== after.path &&
      `It moved the memory from ${before.path} to ${after.path}.`,
    marks.length > 0 && `Its writer had read from ${marks.join(", ")}.`,
  ].filter(Boolean);
  const [old, content] = [before?.content ?? "", after.content ?? ""];
  const shown = before?.redacted_at
    ? content && <Verbatim value={content} />
    : old !== content && <Diff before={old} after={content} />;
  return (
    <Stack gap="xs">
      <Text size="sm" c="dimmed" style={{ overflowWrap: "anywhere" }}>
        The change of <Time at={after.created_at} exactly />. {notes.join(" ")}
      </Text>
      {!after.redacted_at && shown}
    </Stack>
  );
}
