import { Drawer, Stack, Text, Title } from "@mantine/core";
import type { Session } from "drover/client";
import { useMay } from "../../api/caller.ts";
import { dollars, duration } from "../../parts/format.ts";
import { DeploymentLink } from "../../parts/names.tsx";
import { type Pair, Pairs } from "../../parts/pairs.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { nameOf, type View } from "./feed.ts";
import { Limits } from "./limits.tsx";
import { dollarsIn, tokensOf } from "./usage.ts";

/** A fact with no value is left out, and so is a group with no facts. */
function Facts({ title, facts }: { title: string; facts: readonly Pair[] }) {
  const known = facts.filter(([, value]) => value != null);
  if (known.length === 0) return null;
  return (
    <Stack component="section" gap={6}>
      <Title order={3}>{title}</Title>
      <Pairs of={known} />
    </Stack>
  );
}

function resourceFact(resource: Session["resources"][number]): Pair {
  const [kind, what] =
    resource.type === "file"
      ? ["File", resource.file_id]
      : resource.type === "memory_store"
        ? ["Memory store", `${resource.name}${resource.access === "read_only" ? " (read only)" : ""}`]
        : ["Repository", resource.url];
  return [
    kind,
    <>
      {what}
      <Text size="xs" ff="monospace" c="dimmed">
        {resource.mount_path}
      </Text>
    </>,
  ];
}

const when = (at: string | null) => at && <Time at={at} exactly />;
const idFact = (name: string, id: string): Pair => [name, <Id key={id} id={id} />];

export function Details({ view, opened, onClose }: { view: View; opened: boolean; onClose: () => void }) {
  const { session, names } = view;
  const { agent, usage, drover } = session;
  const tokens = tokensOf(session);
  const mayChange = useMay("sessions:write") && !session.archived_at;
  return (
    <Drawer title="Details" position="right" size={440} opened={opened} onClose={onClose}>
      <Stack gap="lg">
        <Facts
          title="Session"
          facts={[
            idFact("Id", session.id),
            ["Agent", `${agent.name}, version ${agent.version}`],
            ["Model", agent.model.id],
            idFact("Environment", session.environment_id),
            ["Started by", nameOf(names, drover.key_id)],
            ["Deployment", session.deployment_id && <DeploymentLink key="link" id={session.deployment_id} />],
            ["End user", drover.end_user],
            ["Purpose", drover.purpose],
            ["Started", when(session.created_at)],
            ["Archived", when(session.archived_at)],
            ["Expires", when(drover.expires_at)],
          ]}
        />
        <Facts
          title="Usage"
          facts={[
            ["Cost", dollars(dollarsIn(usage.list_cost))],
            ["Input tokens", tokens.input.toLocaleString("en")],
            ["From the cache", tokens.cached.toLocaleString("en")],
            ["Output tokens", tokens.output.toLocaleString("en")],
            ["Active", duration(usage.active_seconds * 1000)],
          ]}
        />
        <Facts title="Untrusted content" facts={drover.marks.map((mark) => ["From", mark])} />
        <Facts title="Metadata" facts={Object.entries(session.metadata)} />
        <Facts
          title="Resources"
          facts={[...session.resources.map(resourceFact), ...session.vault_ids.map((id) => idFact("Vault", id))]}
        />
        <Facts title="Sandboxes" facts={drover.sandboxes.map(({ name, id }) => idFact(name, id))} />
        <Limits session={session} mayChange={mayChange} />
      </Stack>
    </Drawer>
  );
}
