import { Button, Group, SegmentedControl, Stack, Text } from "@mantine/core";
import { type ReactNode, useRef, useState } from "react";
import { Link, useNavigate } from "react-router";
import { useChange } from "../../api/queries.ts";
import { Failure } from "../states.tsx";
import { CodeInput } from "./code.tsx";
import { Conflict } from "./conflict.tsx";
import { type Definition, isSame, mapOf, merge } from "./definition.ts";
import { type Draft, draftOf } from "./draft.ts";
import { type Kind, store } from "./kind.ts";
import { Leaving } from "./leaving.tsx";
import { fromYaml, toYaml, withLine } from "./yaml.ts";

interface EditorProps<Resource extends { id: string }> {
  readonly kind: Kind<Resource>;
  /** Without it, a new one is made. */
  readonly resource?: Resource;
  readonly children: (draft: Draft) => ReactNode;
}

/** Edits a definition through a form or as YAML, and never saves over a change that the user has not seen. */
export function Editor<Resource extends { id: string }>({ kind, resource, children }: EditorProps<Resource>) {
  const navigate = useNavigate();
  const [base, setBase] = useState(resource);
  const before = base ? kind.definitionOf(base) : kind.blank;
  /** A string while it is shown as YAML. */
  const [draft, setDraft] = useState<Definition | string>(before);
  const [fault, setFault] = useState<unknown>();
  const [theirs, setTheirs] = useState<Resource>();
  const isSaved = useRef(false);
  const isYaml = typeof draft === "string";
  const show = (definition: Definition, asYaml = isYaml) => setDraft(asYaml ? toYaml(definition) : definition);

  /** Does nothing but complain while the YAML cannot be read. */
  function withDraft(act: (definition: Definition) => void): void {
    try {
      setFault(undefined);
      act(isYaml ? fromYaml(draft) : draft);
    } catch (error) {
      setFault(error);
    }
  }

  const saving = useChange((definition: Definition) => store(kind, base, definition), {
    quiet: true,
    onDone({ isConflict, resource: latest }) {
      isSaved.current = !isConflict;
      if (isConflict) setTheirs(latest);
      else void navigate(`${kind.home}/${latest.id}`);
    },
  });
  const save = () =>
    withDraft((definition) =>
      saving.mutate(definition, { onError: (error) => setFault(isYaml ? withLine(error.message, draft) : error) }),
    );

  function goOnFrom(latest: Resource, definition: Definition): void {
    setBase(latest);
    setTheirs(undefined);
    show(definition);
  }

  return (
    <Stack
      component="form"
      maw={880}
      onSubmit={(event) => {
        event.preventDefault();
        save();
      }}
    >
      <Leaving wouldLose={() => !isSaved.current && !isSame(draft, isYaml ? toYaml(before) : before)} />
      {!kind.withoutYaml && (
        <Group gap="sm">
          <SegmentedControl
            aria-label="Edit as"
            data={["Form", "YAML"]}
            value={isYaml ? "YAML" : "Form"}
            onChange={(mode) => withDraft((definition) => show(definition, mode === "YAML"))}
          />
          <Text size="xs" c="dimmed">
            {isYaml
              ? "The whole definition. Comments are not kept."
              : "The common fields. All others stay as they are."}
          </Text>
        </Group>
      )}
      {isYaml ? <CodeInput label="Definition" value={draft} onChange={setDraft} /> : children(draftOf(draft, setDraft))}
      {theirs && (
        <Conflict
          before={before}
          mine={draft}
          theirs={kind.definitionOf(theirs)}
          onMerge={() =>
            withDraft((mine) => goOnFrom(theirs, mapOf(merge(before, mine, kind.definitionOf(theirs)).value)))
          }
          onDiscard={() => goOnFrom(theirs, kind.definitionOf(theirs))}
        />
      )}
      <Stack gap="xs" pos="sticky" bottom={0} py="sm" bg="var(--mantine-color-body)" style={{ zIndex: 5 }}>
        {fault !== undefined && <Failure error={fault} />}
        <Group gap="xs">
          <Button type="submit" loading={saving.isPending} disabled={theirs !== undefined}>
            {base ? "Save" : "Create"}
          </Button>
          <Button variant="default" component={Link} to={base ? `${kind.home}/${base.id}` : kind.home}>
            Cancel
          </Button>
        </Group>
      </Stack>
    </Stack>
  );
}
