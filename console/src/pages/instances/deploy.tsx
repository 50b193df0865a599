import { Alert, NativeSelect, NumberInput, SimpleGrid, Text, TextInput } from "@mantine/core";
import { useChoices } from "../../api/choices.ts";
import { limits } from "../../api/limits.ts";
import { drover } from "../../api/sign-in.ts";
import { type Form, openForm } from "../../parts/form.tsx";
import { Verbatim } from "../../parts/text.tsx";

const blank = {
  agent: "",
  name: "",
  environment: "",
  concurrency: limits.instanceConcurrency as number | "",
  warm: "" as number | "",
};

const given = <Value,>(value: Value | "") => (value === "" ? undefined : value);

export function deploy(): void {
  openForm({
    title: "Deploy an instance",
    verb: "Deploy",
    initial: blank,
    fields: (form) => <Fields form={form} />,
    send: ({ agent, name, environment, concurrency, warm }) =>
      drover.post("/drover/v1/agents/:agent/deploy", {
        params: { agent },
        body: {
          name: given(name),
          environment_id: given(environment),
          concurrency: given(concurrency),
          warm: given(warm),
        },
      }),
    result: ({ name, secret, agent_id }) => (
      <>
        <Alert color="yellow">Copy the key for {name} now. It is not stored, and cannot be shown again.</Alert>
        <Verbatim value={secret} />
        <Text size="sm">With that key, send a message to:</Text>
        <Verbatim value={`POST /drover/v1/agents/${agent_id}/invoke\n{"message": "…"}`} />
      </>
    ),
  });
}

function Fields({ form }: { form: Form<typeof blank> }) {
  const [agents, environments] = [useChoices("agent").options, useChoices("environment").options];
  return (
    <>
      <NativeSelect
        label="Agent"
        description="The instance keeps the agent's present version."
        required
        data-autofocus
        data={[{ value: "", label: "Choose one" }, ...agents]}
        {...form.getInputProps("agent")}
      />
      <TextInput label="Name" placeholder="The agent's" {...form.getInputProps("name")} />
      <NativeSelect
        label="Environment"
        data={[{ value: "", label: "The starter environment" }, ...environments]}
        {...form.getInputProps("environment")}
      />
      <SimpleGrid cols={2}>
        <NumberInput
          label="Invocations at once"
          min={1}
          allowDecimal={false}
          hideControls
          {...form.getInputProps("concurrency")}
        />
        <NumberInput
          label="Warm sandboxes"
          placeholder="1"
          min={0}
          allowDecimal={false}
          hideControls
          {...form.getInputProps("warm")}
        />
      </SimpleGrid>
    </>
  );
}
