import { Autocomplete, NumberInput, SimpleGrid, Text, Textarea, TextInput } from "@mantine/core";
import { useState } from "react";
import { useChoices } from "../../api/choices.ts";
import { Chooser } from "../../parts/chooser.tsx";
import { isSame, listOf, valueAt } from "../../parts/editor/definition.ts";
import type { Draft } from "../../parts/editor/draft.ts";

const examples: Readonly<Record<string, string>> = {
  "*/15 * * * *": "Every quarter of an hour",
  "0 * * * *": "Every hour",
  "0 9 * * *": "Every day at 9:00",
  "0 9 * * 1-5": "Monday to Friday at 9:00",
  "0 9 1 * *": "On the first of the month at 9:00",
};

const ownZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const zones = [...new Set([ownZone, "UTC", ...Intl.supportedValuesOf("timeZone")])];

const saying = (text: unknown) => [{ type: "user.message", content: [{ type: "text", text }] }];

/** Undefined if the events are more than one plain message. */
function messageIn(events: unknown): string | undefined {
  if (events === undefined) return "";
  const text = valueAt(listOf(valueAt(listOf(events)[0], "content"))[0], "text");
  return typeof text === "string" && isSame(events, saying(text)) ? text : undefined;
}

export function DeploymentFields({ draft }: { draft: Draft }) {
  const message = messageIn(draft.get("initial_events"));
  return (
    <>
      <TextInput label="Name" required {...draft.text("name")} />
      <Textarea label="Description" autosize maxRows={4} {...draft.text("description")} />
      <Runner draft={draft} />
      <Textarea
        label="Message"
        description={
          message === undefined
            ? "There is more than one plain message. Edit it as YAML."
            : "Each run starts a new session with it."
        }
        required
        disabled={message === undefined}
        autosize
        minRows={4}
        maxRows={14}
        value={message ?? ""}
        onChange={({ target: { value } }) => draft.set("initial_events", value ? saying(value) : undefined)}
      />
      <Schedule draft={draft} />
    </>
  );
}

function Runner({ draft }: { draft: Draft }) {
  const [agents, environments] = [useChoices("agent"), useChoices("environment")];
  const id = draft.text("agent.id").value || draft.text("agent").value;
  const version = draft.get("agent.version");
  return (
    <SimpleGrid cols={{ base: 1, sm: 3 }}>
      <Chooser
        label="Agent"
        options={agents.options}
        withAsterisk
        value={id}
        onChange={(chosen) => draft.set("agent", chosen)}
      />
      <NumberInput
        label="Version"
        placeholder="The latest when saved"
        min={1}
        allowDecimal={false}
        value={typeof version === "number" ? version : ""}
        onChange={(given) => draft.set("agent", given ? { type: "agent", id, version: given } : id)}
      />
      <Chooser label="Environment" options={environments.options} withAsterisk {...draft.text("environment_id")} />
    </SimpleGrid>
  );
}

function Schedule({ draft }: { draft: Draft }) {
  const isSet = draft.get("schedule") != null;
  // Emptying the line removes the schedule. Its zone must not change while a new line is typed.
  const [lastZone, setLastZone] = useState(ownZone);
  const timezone = isSet ? draft.text("schedule.timezone").value : lastZone;
  const setExpression = (expression: string) => {
    setLastZone(timezone);
    draft.set("schedule", expression ? { type: "cron", expression, timezone } : undefined);
  };
  return (
    <SimpleGrid cols={{ base: 1, sm: 2 }}>
      <Autocomplete
        label="Schedule"
        description="Cron: minute, hour, day of the month, month, day of the week"
        placeholder="None: it runs only when asked"
        data={Object.keys(examples)}
        renderOption={({ option: { value } }) => (
          <span>
            <Text span ff="monospace" size="sm" mr="sm">
              {value}
            </Text>
            {examples[value]}
          </span>
        )}
        value={draft.text("schedule.expression").value}
        onChange={setExpression}
      />
      <Autocomplete
        label="Time zone"
        description="Whose clocks the schedule follows"
        disabled={!isSet}
        limit={20}
        data={zones}
        {...draft.text("schedule.timezone")}
        value={timezone}
      />
    </SimpleGrid>
  );
}
