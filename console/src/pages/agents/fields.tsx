import { Autocomplete, Group, Input, SegmentedControl, SimpleGrid, Text, Textarea, TextInput } from "@mantine/core";
import { useGet } from "../../api/queries.ts";
import { isMap } from "../../parts/editor/definition.ts";
import type { Draft } from "../../parts/editor/draft.ts";
import { choices } from "../../parts/form.tsx";
import { builtInTools, settingOf, settings, withSetting } from "./toolset.ts";

export function AgentFields({ draft }: { draft: Draft }) {
  const models = useGet("/drover/v1/models", {}).data?.data.map(({ name }) => name) ?? [];
  const tools = draft.get("tools");
  return (
    <>
      <SimpleGrid cols={{ base: 1, sm: 2 }}>
        <TextInput label="Name" required {...draft.text("name")} />
        <Autocomplete
          label="Model"
          required
          placeholder="provider/model"
          data={[...new Set(["default", ...models])]}
          {...draft.text(isMap(draft.get("model")) ? "model.id" : "model")}
        />
      </SimpleGrid>
      <Textarea label="Description" autosize maxRows={4} {...draft.text("description")} />
      <Textarea label="System prompt" autosize minRows={6} maxRows={20} {...draft.text("system")} />
      <Input.Wrapper
        label="Built-in tools"
        labelElement="div"
        description="Ask waits for approval each time. Auto asks only once the session has read something untrusted, and the call could send or change something outside."
      >
        <SimpleGrid cols={{ base: 1, md: 2 }} spacing="xl" verticalSpacing="xs" mt="sm">
          {Object.entries(builtInTools).map(([name, about]) => (
            <Group key={name} justify="space-between" wrap="nowrap">
              <div>
                <Text ff="monospace" size="sm">
                  {name}
                </Text>
                <Text size="xs" c="dimmed">
                  {about}
                </Text>
              </div>
              <SegmentedControl
                aria-label={name}
                size="xs"
                flex="none"
                data={choices(settings)}
                value={settingOf(tools, name)}
                onChange={(setting) => draft.set("tools", withSetting(tools, name, setting))}
              />
            </Group>
          ))}
        </SimpleGrid>
      </Input.Wrapper>
    </>
  );
}
