import { Button, Checkbox, Group, Select, Stack, TextInput } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import type { Activity, QueryOf } from "drover/client";
import { ListFilter, Search } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { useChoices } from "../../api/choices.ts";
import { useAddress } from "../../parts/address.ts";
import { activityLooks } from "../../parts/status.tsx";

const names = ["search", "activity", "agent_id", "end_user", "metadata_key", "metadata_value", "archived"] as const;
type Name = (typeof names)[number];

export function useFilters() {
  const { get, set, clear } = useAddress<Name>();
  const activity = get("activity");
  const query: QueryOf<"GET", "/drover/v1/sessions"> = {
    search: get("search"),
    activities: activity ? [activity as Activity] : undefined,
    agent_id: get("agent_id"),
    end_user: get("end_user"),
    metadata_key: get("metadata_key"),
    metadata_value: get("metadata_key") && get("metadata_value"),
    include_archived: !!get("archived"),
  };
  return { query, get, set, isNarrowed: names.some(get), clear };
}

export type Filters = ReturnType<typeof useFilters>;

const statuses = Object.entries(activityLooks).map(([value, { label }]) => ({ value, label }));
const seldom = ["end_user", "metadata_key", "metadata_value", "archived"] as const;

export function FilterBar({ filters }: { filters: Filters }) {
  const { get, set } = filters;
  const agents = useChoices("agent").options;
  const agentId = get("agent_id");
  const [isOpened, more] = useDisclosure(seldom.some(get));
  const showsMore = isOpened || seldom.some(get);
  const choice = (name: Name, label: string) => ({
    "aria-label": label,
    placeholder: `Any ${label.toLowerCase()}`,
    flex: "1 1 150px",
    clearable: true,
    clearButtonProps: { "aria-label": `Any ${label.toLowerCase()}` },
    value: get(name) ?? null,
    onChange: (value: string | null) => set(name, value),
  });
  // An archived agent is not among the options.
  const unlisted =
    agentId && !agents.some(({ value }) => value === agentId) ? [{ value: agentId, label: agentId }] : [];

  return (
    <Stack gap="xs" role="search">
      <Group gap="xs">
        <Typed
          filters={filters}
          name="search"
          type="search"
          aria-label="Search"
          placeholder="Search titles, ids and metadata"
          leftSection={<Search size={15} />}
          maxLength={256}
          flex="6 1 260px"
        />
        <Select data={statuses} maxDropdownHeight={360} {...choice("activity", "Status")} />
        <Select data={[...unlisted, ...agents]} searchable {...choice("agent_id", "Agent")} />
        <Button
          variant="default"
          leftSection={<ListFilter size={15} />}
          aria-expanded={showsMore}
          onClick={more.toggle}
        >
          More filters
        </Button>
      </Group>
      {showsMore && (
        <Group gap="xs" align="flex-end" onFocus={more.open}>
          <Typed filters={filters} name="end_user" label="End user" maxLength={256} />
          <Typed filters={filters} name="metadata_key" label="Metadata key" maxLength={64} />
          <Typed
            filters={filters}
            name="metadata_value"
            label="Metadata value"
            placeholder="Any"
            maxLength={512}
            disabled={!get("metadata_key")}
          />
          <Checkbox
            label="Include archived"
            p={8}
            checked={!!get("archived")}
            onChange={(event) => set("archived", event.currentTarget.checked ? "true" : null)}
          />
        </Group>
      )}
    </Stack>
  );
}

/** The address changes a moment after each keystroke, which would move the caret. So the field keeps what is typed. */
function Typed({ filters, name, ...props }: { filters: Filters; name: Name } & ComponentProps<typeof TextInput>) {
  const [typed, setTyped] = useState<string>();
  return (
    <TextInput
      flex="1 1 150px"
      {...props}
      value={typed ?? filters.get(name) ?? ""}
      onChange={({ currentTarget: { value } }) => {
        setTyped(value);
        filters.set(name, value);
      }}
      onBlur={() => setTyped(undefined)}
    />
  );
}
