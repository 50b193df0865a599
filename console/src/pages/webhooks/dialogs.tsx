import { Alert, MultiSelect, NativeSelect, TextInput } from "@mantine/core";
import { type ItemOf, type WebhookEventType, webhookEventTypes } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { choices, type Form, openForm } from "../../parts/form.tsx";
import { Verbatim } from "../../parts/text.tsx";

export type Endpoint = ItemOf<"/drover/v1/webhook_endpoints">;

const blank = { url: "", description: "", types: [] as WebhookEventType[] };
const bodyOf = ({ types, ...rest }: typeof blank) => ({ ...rest, event_types: types.length > 0 ? types : null });

export function addEndpoint(): void {
  openForm({
    title: "Add an endpoint",
    verb: "Add",
    initial: blank,
    fields: (form) => <Fields form={form} />,
    send: (values) => drover.post("/drover/v1/webhook_endpoints", { body: bodyOf(values) }),
    result: ({ secret }) => <Secret secret={secret} />,
  });
}

export function editEndpoint({ id, url, description, event_types }: Endpoint): void {
  openForm({
    title: "Edit the endpoint",
    verb: "Save",
    initial: { url, description: description ?? "", types: event_types ?? [] },
    fields: (form) => <Fields form={form} />,
    send: (values) =>
      drover.post("/drover/v1/webhook_endpoints/:endpoint", { params: { endpoint: id }, body: bodyOf(values) }),
  });
}

const overlaps = { 0: "At once", 1: "In an hour", 24: "In a day", 168: "In a week" };

export function rotateSecret({ id }: Endpoint): void {
  openForm({
    title: "Rotate the secret",
    verb: "Rotate",
    initial: { hours: "24" },
    fields: (form) => (
      <NativeSelect
        label="The present secret expires"
        description="Until then each request is signed with both, so the receiver can change over at any time."
        data={choices<string>(overlaps)}
        {...form.getInputProps("hours")}
      />
    ),
    send: ({ hours }) =>
      drover.post("/drover/v1/webhook_endpoints/:endpoint/rotate_secret", {
        params: { endpoint: id },
        body: { overlap_seconds: Number(hours) * 3600 },
      }),
    result: ({ secret }) => <Secret secret={secret} />,
  });
}

function Fields({ form }: { form: Form<typeof blank> }) {
  return (
    <>
      <TextInput
        label="URL"
        description="A private address works only if the operator has listed it in egress.allow_private."
        required
        data-autofocus
        {...form.getInputProps("url")}
      />
      <TextInput label="Description" {...form.getInputProps("description")} />
      <MultiSelect
        label="Events"
        placeholder={form.values.types.length > 0 ? undefined : "All"}
        searchable
        data={[...webhookEventTypes]}
        {...form.getInputProps("types")}
      />
    </>
  );
}

function Secret({ secret }: { secret: string | null }) {
  return (
    <>
      <Alert color="yellow">Copy the signing secret now. It cannot be shown again.</Alert>
      <Verbatim value={secret} />
    </>
  );
}
