import { Anchor, Autocomplete, type AutocompleteProps, Group, Text } from "@mantine/core";
import { Link } from "react-router";
import { useCaller, useMay, useMayTenantWide } from "../api/caller.ts";
import { useChoices } from "../api/choices.ts";
import { useGet } from "../api/queries.ts";
import { Copy } from "./text.tsx";

/** Names in place of ids, where the key may read them. Otherwise the id stays. */

/** Actors that are in no list of keys. */
const unlisted: Readonly<Record<string, string>> = {
  key_local: "Operator",
  key_admin: "Operator's key",
  brain: "The agent",
  drover: "Drover",
};

export function ShortId({ id }: { id: string }) {
  return (
    <Text span ff="monospace" size="xs" title={id} style={{ whiteSpace: "nowrap" }}>
      {id.replace(/^([a-z]+_)\w{16,}(\w{6})$/, "$1…$2")}
    </Text>
  );
}

/** For a table, where the whole id would take too much room. */
export function CopiedId({ id }: { id: string }) {
  return (
    <Group gap={2} wrap="nowrap">
      <ShortId id={id} />
      <Copy text={id} label="Copy the id" />
    </Group>
  );
}

export function KeyName({ id }: { id: string }) {
  const caller = useCaller();
  const known = id === caller.key_id ? caller.name : unlisted[id];
  const enabled = useMayTenantWide("keys:read") && !known;
  const { data } = useGet("/drover/v1/keys/:key_id", { params: { key_id: id } }, { enabled });
  const name = known ?? data?.name;
  return name ? <span title={id}>{name}</span> : <ShortId id={id} />;
}

function IdLink({ list, id, name }: { list: string; id: string; name?: string }) {
  return (
    <Anchor component={Link} to={`/${list}/${id}`} inherit>
      {name ?? <ShortId id={id} />}
    </Anchor>
  );
}

export function AgentLink({ id }: { id: string }) {
  const { data } = useGet("/v1/agents/:agent", { params: { agent: id } }, { enabled: useMay("agents:read") });
  return data ? <IdLink list="agents" id={id} name={data.name} /> : <ShortId id={id} />;
}

export function EnvironmentLink({ id }: { id: string }) {
  const enabled = useMay("environments:read");
  const { data } = useGet("/v1/environments/:environment", { params: { environment: id } }, { enabled });
  return data ? <IdLink list="environments" id={id} name={data.name} /> : <ShortId id={id} />;
}

export function DeploymentLink({ id }: { id: string }) {
  const { data } = useGet("/v1/deployments/:deployment", { params: { deployment: id } });
  return data ? <IdLink list="deployments" id={id} name={data.name} /> : <ShortId id={id} />;
}

export function SessionLink({ id }: { id: string }) {
  return useMay("sessions:read") ? <IdLink list="sessions" id={id} /> : <ShortId id={id} />;
}

/** Takes any id, and finds those that the key may list by their names too. */
export function IdInput({ kind, ...input }: AutocompleteProps & { kind: "agent" | "key" }) {
  const known = useChoices(kind).options;
  const wanted = (input.value ?? "").toLowerCase();
  return (
    <Autocomplete
      placeholder="An id, or a name to look for"
      limit={20}
      data={known.flatMap(({ value, label }) => (`${value} ${label}`.toLowerCase().includes(wanted) ? value : []))}
      filter={({ options, limit }) => options.slice(0, limit)}
      renderOption={({ option }) => (
        <span>
          {known.find(({ value }) => value === option.value)?.label} <ShortId id={option.value} />
        </span>
      )}
      {...input}
    />
  );
}
