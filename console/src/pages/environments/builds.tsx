import { Accordion, Button, Group, Stack, Text } from "@mantine/core";
import type { Environment, ItemOf } from "drover/client";
import { Hammer } from "lucide-react";
import { useMayTenantWide } from "../../api/caller.ts";
import { useChange, useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { State } from "../../parts/facts.tsx";
import { duration } from "../../parts/format.ts";
import { Section } from "../../parts/page.tsx";
import { Empty, Failure, Loaded } from "../../parts/states.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { packagesOf } from "./kind.ts";

const path = "/drover/v1/environments/:environment/builds";
type Build = ItemOf<typeof path>;

const colours: Readonly<Record<Build["status"], string>> = { building: "blue", succeeded: "green", failed: "red" };

export function Builds({ environment }: { environment: Environment }) {
  const request = { params: { environment: environment.id } };
  const builds = useGet(path, request, { live: true });
  const start = useChange(() => drover.post(path, request));
  const hasSteps = Boolean(environment.drover.setup_script) || Object.keys(packagesOf(environment)).length > 0;
  const mayBuild = useMayTenantWide("environments:write") && hasSteps && !environment.archived_at;
  const about = hasSteps
    ? "The first session that needs one starts it."
    : "With no packages and no set-up script, there is nothing to build.";
  return (
    <Section
      title="Builds"
      actions={
        mayBuild && (
          <Button size="xs" variant="default" loading={start.isPending} onClick={() => start.mutate()}>
            Build now
          </Button>
        )
      }
    >
      <Loaded query={builds}>
        {({ data }) =>
          data.length === 0 ? (
            <Empty icon={Hammer} title="No builds" about={about} />
          ) : (
            <Accordion variant="contained">
              {data
                .toSorted((a, b) => b.created_at.localeCompare(a.created_at))
                .map((build) => (
                  <BuildItem key={build.id} {...build} />
                ))}
            </Accordion>
          )
        }
      </Loaded>
    </Section>
  );
}

function BuildItem({ id, version, status, error, log, egress, created_at, ended_at }: Build) {
  const hosts = new Set(egress.map(({ host, failure }) => (failure ? `${host} (${failure})` : host)));
  return (
    <Accordion.Item value={id}>
      <Accordion.Control fz="sm">
        <Group component="span" gap="sm">
          <Text span inherit fw={550}>
            Build {version}
          </Text>
          <State color={colours[status]}>{status}</State>
          <Text span inherit c="dimmed">
            <Time at={created_at} />
            {ended_at && `, in ${duration(Date.parse(ended_at) - Date.parse(created_at))}`}
          </Text>
        </Group>
      </Accordion.Control>
      <Accordion.Panel>
        <Stack gap="xs">
          {error && <Failure error={error} />}
          <Verbatim value={log || "No output."} />
          {hosts.size > 0 && <Text size="xs">It asked for {[...hosts].join(", ")}.</Text>}
        </Stack>
      </Accordion.Panel>
    </Accordion.Item>
  );
}
