import { Checkbox, Group, NativeSelect, SimpleGrid, TagsInput, Textarea, TextInput } from "@mantine/core";
import type { CSSProperties } from "react";
import { drover } from "../../api/sign-in.ts";
import { choices, type Form, openForm } from "../../parts/form.tsx";
import {
  blank,
  type Credential,
  changedAuth,
  clientAuths,
  kinds,
  nameOf,
  newAuth,
  paramsOf,
  type Values,
  valuesOf,
} from "./credential.ts";

export function addCredential(vault: string): void {
  openForm({
    title: "Add a credential",
    verb: "Add",
    initial: blank,
    fields: (form) => <Fields form={form} isNew />,
    send: (values) =>
      drover.post("/v1/vaults/:vault/credentials", {
        params: { vault },
        body: { display_name: values.name, auth: newAuth(values) },
      }),
  });
}

export function replaceCredential(credential: Credential): void {
  openForm({
    title: `Replace ${nameOf(credential)}`,
    verb: "Replace",
    initial: valuesOf(credential),
    fields: (form) => <Fields form={form} isNew={false} />,
    send: (values) =>
      drover.post("/v1/vaults/:vault/credentials/:credential", {
        params: paramsOf(credential),
        body: { display_name: values.name || null, auth: changedAuth(values) },
      }),
  });
}

interface FieldsProps {
  readonly form: Form<Values>;
  /** What a credential is for cannot change later. */
  readonly isNew: boolean;
}

function Fields(props: FieldsProps) {
  const { form, isNew } = props;
  const { type } = form.values;
  return (
    <>
      <SimpleGrid cols={{ base: 1, xs: 2 }}>
        <NativeSelect
          label="Kind"
          disabled={!isNew}
          data={choices(kinds)}
          data-autofocus={isNew || undefined}
          {...form.getInputProps("type")}
        />
        <TextInput label="Display name" {...form.getInputProps("name")} />
      </SimpleGrid>
      {type === "environment_variable" ? (
        <Variable {...props} />
      ) : (
        <>
          <TextInput
            label="Server's URL"
            type="url"
            placeholder="https://mcp.example.com/mcp"
            required={isNew}
            disabled={!isNew}
            {...form.getInputProps("url")}
          />
          <Secret {...props} label={type === "mcp_oauth" ? "Access token" : "Token"} field="secret" />
          {type === "mcp_oauth" && <OAuth {...props} />}
        </>
      )}
    </>
  );
}

function Variable(props: FieldsProps) {
  const { form, isNew } = props;
  const flag = (field: keyof Values) => form.getInputProps(field, { type: "checkbox" });
  return (
    <>
      <TextInput
        label="Variable"
        description="The sandbox holds a placeholder. The secret takes its place in requests to the hosts below."
        placeholder="GITHUB_TOKEN"
        required={isNew}
        disabled={!isNew}
        {...form.getInputProps("variable")}
      />
      <Secret {...props} label="Value" field="secret" />
      <TagsInput
        label="Hosts"
        placeholder={form.values.hosts.length > 0 ? undefined : "As in api.github.com"}
        splitChars={[",", " "]}
        disabled={form.values.anyHost}
        required={!form.values.anyHost && form.values.hosts.length === 0}
        {...form.getInputProps("hosts")}
      />
      <Group>
        <Checkbox label="Any host" {...flag("anyHost")} />
        <Checkbox label="In headers" {...flag("inHeader")} />
        <Checkbox label="In bodies" {...flag("inBody")} />
      </Group>
    </>
  );
}

function OAuth(props: FieldsProps) {
  const { form, isNew } = props;
  const { renews, clientAuth } = form.values;
  return (
    <>
      <TextInput label="Expires" type="datetime-local" {...form.getInputProps("expiresAt")} />
      {isNew && (
        <Checkbox label="Renew it with a refresh token" {...form.getInputProps("renews", { type: "checkbox" })} />
      )}
      {renews && (
        <SimpleGrid cols={{ base: 1, xs: 2 }}>
          {isNew && (
            <>
              <TextInput label="Token endpoint" type="url" required {...form.getInputProps("tokenEndpoint")} />
              <TextInput label="Client id" required {...form.getInputProps("clientId")} />
              <TextInput label="Resource" {...form.getInputProps("resource")} />
              <NativeSelect
                label="The client signs in with"
                data={choices(clientAuths)}
                {...form.getInputProps("clientAuth")}
              />
            </>
          )}
          <TextInput label="Scope" {...form.getInputProps("scope")} />
          <Secret {...props} label="Refresh token" field="refreshToken" />
          {clientAuth !== "none" && <Secret {...props} label="Client secret" field="clientSecret" />}
        </SimpleGrid>
      )}
    </>
  );
}

const masked = { input: { WebkitTextSecurity: "disc" } as CSSProperties };

/** Not a password input: that would drop line breaks, and a browser would save it, or fill in the user's own API key. */
function Secret({ form, isNew, label, field }: FieldsProps & { label: string; field: keyof Values }) {
  return (
    <Textarea
      label={label}
      rows={1}
      required={isNew}
      placeholder={isNew ? undefined : "Leave empty to keep it"}
      spellCheck={false}
      autoCapitalize="off"
      styles={form.values[field] ? masked : undefined}
      {...form.getInputProps(field)}
    />
  );
}
