import { Anchor, NativeSelect } from "@mantine/core";
import type { Agent } from "drover/client";
import { useSearchParams } from "react-router";
import { useGet, useList } from "../../api/queries.ts";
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
  const [search, setSearch] = useSearchParams();
  const to = Number(search.get("to")) || newest;
  const from = Number(search.get("from")) || Math.max(to - 1, 1);
  const compare = (pair: { from: number; to: number }) =>
    setSearch({ from: `${pair.from}`, to: `${pair.to}` }, { replace: true });
  const all = Array.from({ length: newest }, (_, index) => ({
    value: `${newest - index}`,
    label: `Version ${newest - index}`,
  }));
  const select = (label: string, value: number, choose: (version: number) => void) => (
    <NativeSelect
      aria-label={label}
      size="xs"
      data={all}
      value={value}
      onChange={(event) => choose(Number(event.target.value))}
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
            {select("Compare from", from, (version) => compare({ from: version, to }))}
            to
            {select("Compare to", to, (version) => compare({ from, to: version }))}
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
                <Anchor component="button" inherit onClick={() => compare({ from: version - 1, to: version })}>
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
