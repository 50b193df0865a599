import {
  Alert,
  Anchor,
  Autocomplete,
  Button,
  Code,
  Grid,
  Paper,
  Stack,
  Tabs,
  Text,
  Textarea,
  TextInput,
} from "@mantine/core";
import { useForm } from "@mantine/form";
import { Play } from "lucide-react";
import { useRef } from "react";
import { Link } from "react-router";
import { useChange, useGet } from "../../api/queries.ts";
import { drover, serverUrl } from "../../api/sign-in.ts";
import { Page, Section } from "../../parts/page.tsx";
import { Failure } from "../../parts/states.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { agentOf, environmentId, firstPlan, messageOf, type Plan } from "./plan.ts";
import { Progress } from "./progress.tsx";
import { snippets } from "./snippets.ts";

export default function Start() {
  const form = useForm({ initialValues: firstPlan });
  const models = useGet("/drover/v1/models", {}).data;
  const agentId = useRef<string>(null);
  const start = useChange(
    async (plan: Plan) => {
      // Another try changes the agent of the first, and leaves no pile of them.
      const body = agentOf(plan);
      const agent = await (agentId.current
        ? drover.post("/v1/agents/:agent", { params: { agent: agentId.current }, body })
        : drover.post("/v1/agents", { body }));
      agentId.current = agent.id;
      const title = Array.from(plan.task).slice(0, 80).join("");
      return drover.post("/v1/sessions", {
        body: { agent: agent.id, environment_id: environmentId, title, initial_events: [messageOf(plan)] },
      });
    },
    { quiet: true },
  );
  const usual = form.values.model === "default" ? models?.default : undefined;

  return (
    <Page
      title="Quick start"
      about="Make an agent and give it a task. It works in a sandbox of its own, which has no network."
    >
      <Grid gap="xl">
        <Grid.Col span={{ base: 12, md: 5 }}>
          <Section title="Your agent">
            <Paper component="form" p="md" onSubmit={form.onSubmit((plan) => start.mutate(plan))}>
              <Stack gap="sm">
                <TextInput label="Name" required withAsterisk={false} {...form.getInputProps("name")} />
                <Autocomplete
                  label="Model"
                  description={
                    usual?.kind === "endpoint"
                      ? `The default is ${usual.name}.`
                      : "One of this server's, or provider/id."
                  }
                  data={models?.data.map(({ name }) => name)}
                  required
                  withAsterisk={false}
                  {...form.getInputProps("model")}
                />
                {usual?.kind === "none" && <Alert color="yellow">There is no default model. {usual.reason}</Alert>}
                {usual?.kind === "local" && (
                  <Alert color="yellow">
                    No provider is set up, so a small model is downloaded and run on the server, which takes minutes.
                    For a better one, start Drover with ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY set.
                  </Alert>
                )}
                <Textarea label="Instructions" autosize minRows={2} {...form.getInputProps("system")} />
                <Textarea
                  label="Task"
                  autosize
                  minRows={2}
                  required
                  withAsterisk={false}
                  {...form.getInputProps("task")}
                />
                {start.error && <Failure error={start.error} />}
                <Button type="submit" leftSection={<Play size={14} />} loading={start.isPending}>
                  Run the agent
                </Button>
              </Stack>
            </Paper>
          </Section>
        </Grid.Col>
        <Grid.Col span={{ base: 12, md: 7 }}>
          <Stack gap="xl">
            {start.data && <Progress key={start.data.id} sessionId={start.data.id} />}
            <Snippets plan={form.values} />
          </Stack>
        </Grid.Col>
      </Grid>
    </Page>
  );
}

function Snippets({ plan }: { plan: Plan }) {
  return (
    <Section title="The same from your own program">
      <Tabs defaultValue="TypeScript">
        <Tabs.List mb="xs">
          {Object.keys(snippets).map((language) => (
            <Tabs.Tab key={language} value={language}>
              {language}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        {Object.entries(snippets).map(([language, write]) => (
          <Tabs.Panel key={language} value={language}>
            <Verbatim value={write(plan, serverUrl)} maxHeight="none" />
          </Tabs.Panel>
        ))}
      </Tabs>
      <Text size="sm" c="dimmed">
        Set <Code>DROVER_API_KEY</Code> to the key that the server printed at its first start, or to{" "}
        <Anchor component={Link} to="/keys" inherit underline="always">
          a new one
        </Anchor>
        .
      </Text>
    </Section>
  );
}
