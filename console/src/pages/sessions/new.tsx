import { SimpleGrid, Textarea, TextInput } from "@mantine/core";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useChoices } from "../../api/choices.ts";
import { drover } from "../../api/sign-in.ts";
import { Add } from "../../parts/actions.tsx";
import { Chooser } from "../../parts/chooser.tsx";
import { openForm } from "../../parts/form.tsx";

/** A button that asks what a session needs, starts it, and goes to it. */
export function NewSession({ agentId }: { agentId?: string }) {
  return useMay("sessions:write") && <Starter agentId={agentId} />;
}

function Starter({ agentId }: { agentId?: string }) {
  const navigate = useNavigate();
  const [agents, environments] = [useChoices("agent"), useChoices("environment")];
  const open = () =>
    openForm({
      title: "New session",
      verb: "Start",
      initial: {
        agent: agentId ?? agents.options[0]?.value ?? "",
        environment_id: environments.options[0]?.value ?? "",
        message: "",
        title: "",
      },
      fields: (form) => (
        <>
          <SimpleGrid cols={{ base: 1, xs: 2 }}>
            <Chooser label="Agent" options={agents.options} {...form.getInputProps("agent")} />
            <Chooser label="Environment" options={environments.options} {...form.getInputProps("environment_id")} />
          </SimpleGrid>
          <Textarea
            label="First message"
            placeholder="What should it do?"
            autosize
            minRows={4}
            maxRows={14}
            data-autofocus
            {...form.getInputProps("message")}
          />
          <TextInput
            label="Title"
            placeholder="The start of the message, if left empty"
            {...form.getInputProps("title")}
          />
        </>
      ),
      send({ message, title, ...chosen }) {
        const text = message.trim();
        return drover.post("/v1/sessions", {
          body: {
            ...chosen,
            title: title.trim() || /^.{1,80}/u.exec(text)?.[0],
            initial_events: text ? [{ type: "user.message", content: [{ type: "text", text }] }] : [],
          },
        });
      },
      onDone: ({ id }) => navigate(`/sessions/${id}`),
    });
  return (
    <Add onClick={open} loading={agents.isLoading || environments.isLoading}>
      New session
    </Add>
  );
}
