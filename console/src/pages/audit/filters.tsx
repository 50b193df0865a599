import { Button, Group, NativeSelect, Pill, TextInput } from "@mantine/core";
import type { ItemOf, QueryOf } from "drover/client";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { choices } from "../../parts/form.tsx";
import { AgentLink, IdInput, KeyName } from "../../parts/names.tsx";
import { Time } from "../../parts/time.tsx";

export type AuditRecord = ItemOf<"/drover/v1/audit">;
type Filter = Omit<QueryOf<"GET", "/drover/v1/audit/export">, "format" | "after">;

export const types: Readonly<Record<AuditRecord["type"], string>> = {
  "session.created": "Session created",
  "session.forked": "Session forked",
  "session.controlled": "Session controlled",
  "session.flagged": "Session flagged",
  "session.suspended": "Session suspended",
  "session.blocked": "Session blocked",
  "session.anchored": "Log anchored",
  "session.deleted": "Session deleted",
  "entry.damaged": "Log entry damaged",
  "event.received": "Event received",
  "file.used": "File used",
  "call.decided": "Call decided",
  "call.held": "Call held",
  "call.confirmed": "Call answered",
  "call.released": "Call released",
  "call.finished": "Call finished",
  "host.requested": "Host requested",
  "interceptor.ruled": "Interceptor ruled",
  "access.granted": "Access granted",
  "access.withdrawn": "Access withdrawn",
  "thread.created": "Thread created",
  "turn.stopped": "Turn stopped",
  "api.changed": "API change",
  "api.refused": "Request refused",
  "block.added": "Block added",
  "block.removed": "Block lifted",
  "erasure.requested": "Erasure requested",
  "erasure.completed": "Erasure completed",
};

/** The page's URL names them as the route does. */
const fields = {
  types: "Type",
  actor: "Actor",
  session_id: "Session",
  agent_id: "Agent",
  tool: "Tool",
  host: "Host",
  outcome: "Outcome",
  rule: "Rule",
  "created_at[gte]": "Since",
  "created_at[lt]": "Before",
  end_user: "End user",
  pseudonym: "Pseudonym",
  key_id: "Session's key",
  call_id: "Call",
  subject: "Subject",
} satisfies Partial<Record<keyof Filter, string>>;

type Field = keyof typeof fields;

const isTime = (field: Field) => field.startsWith("created_at");

/** The filters in the URL. A record must fit them all, and any one of the types. */
export function useFilters() {
  const [search, setSearch] = useSearchParams();
  const pairs = [...search].filter((pair): pair is [Field, string] => Object.hasOwn(fields, pair[0]));
  const without = (field: Field, value: string) =>
    pairs.filter((pair) => pair[0] !== field || (field === "types" && pair[1] !== value));
  return {
    pairs,
    query: { ...Object.fromEntries(pairs), types: search.getAll("types") } as Filter,
    add: (field: Field, value: string) => setSearch([...without(field, value), [field, value]]),
    remove: (field: Field, value: string) => setSearch(without(field, value)),
  };
}

export function Filters() {
  const { pairs, add, remove } = useFilters();
  const [field, setField] = useState<Field>("types");
  const [value, setValue] = useState("");
  return (
    <Group gap="xs">
      <Group
        component="form"
        gap="xs"
        wrap="nowrap"
        w={{ base: "100%", sm: 480 }}
        onSubmit={(event) => {
          event.preventDefault();
          add(field, isTime(field) ? new Date(value).toISOString() : value.trim());
          setValue("");
        }}
      >
        <NativeSelect
          aria-label="Filter by"
          flex="none"
          data={choices(fields)}
          value={field}
          onChange={(event) => {
            setField(event.target.value as Field);
            setValue("");
          }}
        />
        <ValueInput field={field} value={value} onChange={setValue} />
        <Button type="submit" variant="default" flex="none" disabled={!value.trim()}>
          Filter
        </Button>
      </Group>
      {pairs.map(([each, text]) => (
        <Pill
          key={`${each} ${text}`}
          size="md"
          withRemoveButton
          removeButtonProps={{ "aria-label": `Remove the filter ${fields[each]}`, "aria-hidden": false, tabIndex: 0 }}
          onRemove={() => remove(each, text)}
        >
          {fields[each]}: <b>{shown(each, text)}</b>
        </Pill>
      ))}
    </Group>
  );
}

function shown(field: Field, value: string) {
  if (field === "actor" || field === "key_id") return <KeyName id={value} />;
  if (field === "agent_id") return <AgentLink id={value} />;
  if (isTime(field) && Date.parse(value)) return <Time at={value} exactly />;
  return choices(types).find((type) => field === "types" && type.value === value)?.label ?? value;
}

function ValueInput({ field, value, onChange }: { field: Field; value: string; onChange: (value: string) => void }) {
  const input = { "aria-label": fields[field], flex: 1, miw: 0, value };
  if (field === "actor" || field === "key_id" || field === "agent_id")
    return <IdInput {...input} kind={field === "agent_id" ? "agent" : "key"} onChange={onChange} />;
  if (field === "types")
    return (
      <NativeSelect
        {...input}
        data={choices({ "": "Choose…", ...types })}
        onChange={(event) => onChange(event.target.value)}
      />
    );
  return (
    <TextInput
      {...input}
      type={isTime(field) ? "datetime-local" : "text"}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}
