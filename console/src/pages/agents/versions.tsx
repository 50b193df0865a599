import { Anchor, NativeSelect } from "@mantine/core";
import type { Agent } from "drover/client";
import { Link } from "react-router";
import { useGet, useList } from "../../api/queries.ts";
import { useAddress } from "../../parts/address.ts";
import { Diff } from "../../parts/diff.tsx";
import { isSame } from "../../parts/editor/definition.ts";
import { toYaml } from "../../parts/editor/yaml.ts";
import { Listing } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Loaded } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { definitionOf } from "./kind.ts";

/** An agent's versions, and the difference between the two that the URL names: at first, its last change. */
export function Versions({ agent: { id, version: newest } }: { agent: Agent }) {
  const versions = useList("/v1/agents/:agent/versions", { params: { agent: id } });
  const address = useAddress<"from" | "to">();
  const to = Number(address.get("to")) || newest;
  const from = Number(address.get("from")) || Math.max(to - 1, 1);

  const all = Array.from({ length: newest }, (_, index) => ({
    value: `${newest - index}`,
    label: `Version ${newest - index}`,
  }));
  const select = (end: "from" | "to", value: number) => (
    <NativeSelect
      aria-label={`Compare ${end}`}
      size="xs"
      data={all}
      value={value}
      onChange={(event) => address.set(end, event.target.value)}
    />
  );

  function changed(version: Agent): string {
    if (version.version === 1) return "Created";
    const earlier = versions.data?.find((each) => each.version === version.version - 1);
    if (!earlier) return "…";
    const [before, after] = [definitionOf(earlier), definitionOf(version)];
    return Object.keys({ ...before, ...after })
      .filter((field) => !isSame(before[field], after[field]))
      .join(", ");
  }

  return (
    <Section
      title="Versions"
      actions={
        newest > 1 && (
          <>
            {select("from", from)}
            to
            {select("to", to)}
          </>
        )
      }
    >
      {newest > 1 && <Comparison agent={id} from={from} to={to} />}
      <Listing
        label="Versions"
        query={versions}
        keyOf={({ version }) => version}
        empty={null}
        columns={[
          {
            title: "Version",
            cell: ({ version }) =>
              version === 1 ? (
                "Version 1"
              ) : (
                <Anchor component={Link} inherit replace to={`?to=${version}`}>
                  Version {version}
                </Anchor>
              ),
          },
          { title: "What changed", cell: changed },
          { title: "Model", cell: ({ model }) => model.id, from: "sm" },
          { title: "Saved", cell: ({ updated_at }) => <Time at={updated_at} /> },
        ]}
      />
    </Section>
  );
}

function Comparison({ agent, from, to }: { agent: string; from: number; to: number }) {
  const older = useGet("/v1/agents/:agent", { params: { agent }, query: { version: from } });
  const newer = useGet("/v1/agents/:agent", { params: { agent }, query: { version: to } });
  return (
    <Loaded query={older}>
      {(one) => (
        <Loaded query={newer}>
          {(other) => <Diff before={toYaml(definitionOf(one))} after={toYaml(definitionOf(other))} />}
        </Loaded>
      )}
    </Loaded>
  );
}
