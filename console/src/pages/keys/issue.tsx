import { Alert, Checkbox, MultiSelect, NativeSelect, SimpleGrid, TextInput } from "@mantine/core";
import type { BodyOf, ReplyOf } from "drover/client";
import { useCaller } from "../../api/caller.ts";
import { useChoices } from "../../api/choices.ts";
import { drover } from "../../api/sign-in.ts";
import { choices, type Form, openForm } from "../../parts/form.tsx";
import { Verbatim } from "../../parts/text.tsx";

type Terms = Required<BodyOf<"POST", "/drover/v1/keys">>;
type KeyScope = Terms["scopes"][number];

export const scopes: Readonly<Record<KeyScope, string>> = {
  "agents:read": "See agents and skills",
  "agents:write": "Change agents and skills",
  "agents:invoke": "Invoke published agents",
  "environments:read": "See environments, images and hands",
  "environments:write": "Change environments and images",
  "sessions:read": "See sessions and their files",
  "sessions:write": "Start and steer sessions",
  "sessions:approve": "Approve calls, and answer questions",
  "files:read": "Download files",
  "files:write": "Upload and delete files",
  "memory:read": "See memories",
  "memory:write": "Change memories",
  "vaults:read": "See vaults, but no secret",
  "vaults:write": "Change vaults and credentials",
  "vaults:use": "Give a session a vault",
  "audit:read": "See the audit trail",
  "keys:read": "See keys",
  "keys:write": "Issue and revoke keys",
  admin: "Policy, blocks, erasures, webhooks and verifying",
};

const access: Readonly<Record<Terms["preset"] | "scopes", string>> = {
  viewer: "Viewer: sees agents, environments, sessions, files and memory",
  approver: "Approver: a viewer who also approves calls",
  admin: "Admin: every scope",
  scopes: "Chosen scopes",
};

const lifetimes = {
  "": "When your own key does, if ever",
  1: "In a day",
  7: "In a week",
  30: "In 30 days",
  90: "In 90 days",
  365: "In a year",
};
const expiryOf = (days: string) => Number(days) * 86_400 || undefined;

const blank = {
  name: "",
  days: "",
  access: "viewer" as keyof typeof access,
  scopes: [] as KeyScope[],
  agents: [] as string[],
};

export function issueKey(): void {
  openForm({
    title: "Issue a key",
    verb: "Issue",
    initial: blank,
    fields: (form) => (
      <>
        <NameAndExpiry form={form} />
        <Rights form={form} />
      </>
    ),
    send: ({ name, days, access, scopes, agents }) =>
      drover.post("/drover/v1/keys", {
        body: {
          name,
          expires_in_seconds: expiryOf(days),
          agent_ids: agents.length > 0 ? agents : undefined,
          ...(access === "scopes" ? { scopes } : { preset: access }),
        },
      }),
    result: (key) => <Secret {...key} />,
  });
}

export function issueWorkerKey(environment: string): void {
  openForm({
    title: "Issue a key for this environment's workers",
    verb: "Issue",
    initial: blank,
    fields: (form) => <NameAndExpiry form={form} />,
    send: ({ name, days }) =>
      drover.post("/drover/v1/environments/:environment/keys", {
        params: { environment },
        body: { name, expires_in_seconds: expiryOf(days) },
      }),
    result: (key) => <Secret {...key} />,
  });
}

function NameAndExpiry({ form }: { form: Form<typeof blank> }) {
  return (
    <>
      <TextInput
        label="Name"
        description="Approvals and the audit trail show it, so name the person or program."
        required
        data-autofocus
        {...form.getInputProps("name")}
      />
      <NativeSelect label="Expires" data={choices(lifetimes).toReversed()} {...form.getInputProps("days")} />
    </>
  );
}

function Rights({ form }: { form: Form<typeof blank> }) {
  const caller = useCaller();
  const agents = useChoices("agent").options;
  const own = choices(scopes).filter(({ value }) => caller.scopes.includes(value));
  return (
    <>
      <NativeSelect label="Access" data={choices(access)} {...form.getInputProps("access")} />
      {form.values.access === "scopes" && (
        <Checkbox.Group label="Scopes" {...form.getInputProps("scopes")}>
          <SimpleGrid cols={{ base: 1, xs: 2 }} verticalSpacing="xs" mt="xs">
            {own.map(({ value, label }) => (
              <Checkbox key={value} size="xs" value={value} label={value} description={label} />
            ))}
          </SimpleGrid>
        </Checkbox.Group>
      )}
      <MultiSelect
        label="Agents"
        description="A key that is limited to some agents sees only those and their sessions."
        placeholder={form.values.agents.length > 0 ? undefined : "All"}
        searchable
        limit={50}
        data={agents}
        {...form.getInputProps("agents")}
      />
    </>
  );
}

function Secret({ name, secret }: ReplyOf<"POST", "/drover/v1/keys">) {
  return (
    <>
      <Alert color="yellow">Copy the key for {name} now. It is not stored, and cannot be shown again.</Alert>
      <Verbatim value={secret} />
    </>
  );
}
