import { Group } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { State } from "../../parts/facts.tsx";
import { KeyName, SessionLink } from "../../parts/names.tsx";

export type Version = ReplyOf<"GET", "/v1/memory_stores/:store/memory_versions/:version">;

const colours: Readonly<Record<Version["operation"], string>> = { created: "green", modified: "blue", deleted: "red" };

export function Operation({ version: { operation, redacted_at, drover } }: { version: Version }) {
  return (
    <Group component="span" gap={4}>
      <State color={colours[operation]}>{operation}</State>
      {redacted_at && <State>redacted</State>}
      {drover.marks.length > 0 && <State color="orange">untrusted</State>}
    </Group>
  );
}

export function Author({ actor }: { actor: Version["created_by"] }) {
  return actor.type === "api_actor" ? <KeyName id={actor.api_key_id} /> : <SessionLink id={actor.session_id} />;
}
