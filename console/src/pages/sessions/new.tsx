import { Button, Group, Modal, Select, Stack, Textarea, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useDisclosure } from "@mantine/hooks";
import { Plus } from "lucide-react";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Failure, Loading } from "../../parts/states.tsx";
import { useChoices } from "./choices.ts";

/** A button that asks what a session needs, starts it, and goes to it. */
export function NewSession({ agentId }: { agentId?: string }) {
  const [isOpen, dialog] = useDisclosure();
  if (!useMay("sessions:write")) return null;
  return (
    <>
      <Button leftSection={<Plus size={15} />} onClick={dialog.open}>
        New session
      </Button>
      <Modal opened={isOpen} onClose={dialog.close} title="New session" size="lg" closeOnClickOutside={false}>
        <Choosing agentId={agentId} onCancel={dialog.close} />
      </Modal>
    </>
  );
}

type Options = ReturnType<typeof useChoices>["options"];

interface FormProps {
  readonly agentId?: string;
  readonly onCancel: () => void;
}

function Choosing(props: FormProps) {
  const [agents, environments] = [useChoices("/v1/agents"), useChoices("/v1/environments")];
  const error = agents.error ?? environments.error;
  if (error) return <Failure error={error} />;
  if (agents.isLoading || environments.isLoading) return <Loading />;
  return <Form {...props} agents={agents.options} environments={environments.options} />;
}

function Form({ agentId, onCancel, agents, environments }: FormProps & { agents: Options; environments: Options }) {
  const navigate = useNavigate();
  const form = useForm({
    initialValues: {
      agent: agentId ?? agents[0]?.value ?? "",
      environment_id: environments[0]?.value ?? "",
      message: "",
      title: "",
    },
  });
  const start = useChange(
    ({ message, title, ...chosen }: typeof form.values) => {
      const text = message.trim();
      return drover.post("/v1/sessions", {
        body: {
          ...chosen,
          title: title.trim() || /^.{0,80}/u.exec(text)?.[0],
          initial_events: text ? [{ type: "user.message", content: [{ type: "text", text }] }] : [],
        },
      });
    },
    { quiet: true, onDone: ({ id }) => void navigate(`/sessions/${id}`) },
  );
  // A key that may not list them can still name one.
  const choice = (label: string, field: "agent" | "environment_id", options: Options) => {
    const props = { required: true, withAsterisk: false, flex: "1 1 200px", ...form.getInputProps(field) };
    return options.length > 0 ? (
      <Select label={label} data={options} searchable allowDeselect={false} {...props} />
    ) : (
      <TextInput label={`${label} id`} {...props} />
    );
  };

  return (
    <form onSubmit={form.onSubmit((values) => start.mutate(values))}>
      <Stack gap="sm">
        <Group gap="sm">
          {choice("Agent", "agent", agents)}
          {choice("Environment", "environment_id", environments)}
        </Group>
        <Textarea
          label="First message"
          placeholder="What should it do?"
          autosize
          minRows={4}
          maxRows={14}
          autoFocus
          data-autofocus
          {...form.getInputProps("message")}
        />
        <TextInput
          label="Title"
          placeholder="The start of the message, if left empty"
          {...form.getInputProps("title")}
        />
        {start.error && <Failure error={start.error} />}
        <Group justify="flex-end" gap="xs" mt="xs">
          <Button variant="default" onClick={onCancel}>
            Cancel
          </Button>
          <Button type="submit" loading={start.isPending}>
            Start
          </Button>
        </Group>
      </Stack>
    </form>
  );
}
