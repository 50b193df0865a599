import { Accordion, Alert, Badge, Button, Group, Stack, Text } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { MessagesSquare } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { useGet } from "../../api/queries.ts";
import { Folded } from "../../parts/folded.tsx";
import { count } from "../../parts/format.ts";
import { Labelled } from "../../parts/labelled.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Copy } from "../../parts/text.tsx";
import type { AtStep } from "./inspector.tsx";
import { Message } from "./messages.tsx";
import { requestAt, requestBefore, type Step } from "./steps.ts";
import classes from "./timeline.module.css";

const path = "/drover/v1/sessions/:session/context";
type Prompt = ReplyOf<"GET", typeof path>;

/** How many of the last messages are drawn at first, so that what is new is in view, and how many more each time. */
const messagesShown = { first: 3, more: 100 };

const compactions: Record<string, string> = {
  "context.masked": "Old results and images were replaced by their paths.",
  "context.summarised": "Old rounds were replaced by a summary.",
  "context.repaired": "Media or reasoning that the provider rejected is left out.",
  "context.truncation_suspected": "The provider probably cut a prompt.",
};

function usePrompt(session: string, request: Step | undefined) {
  return useGet(path, { params: { session }, query: { at: request?.span.id } }, { enabled: !!request });
}

export function Context({ session, steps, step }: AtStep) {
  const request = requestAt(steps, step);
  const earlier = request && requestBefore(steps, request);
  const [prompt, before] = [usePrompt(session.id, request), usePrompt(session.id, earlier)];
  if (!request)
    return (
      <Empty icon={MessagesSquare} title="No context yet" about="The model had not been asked anything by this step." />
    );
  return (
    <Loaded query={prompt}>
      {(data) => (
        <Stack gap="sm" key={data.request_id}>
          <Group gap={6} justify="space-between" wrap="nowrap">
            <Text size="sm" c="dimmed">
              What {data.model} was sent {request === step ? "at this step" : `at step ${request.index + 1}`}
              {data.purpose === "summary" && ", to summarise"}: about {count(data.estimate)} tokens, with room for{" "}
              {count(data.room)}.
            </Text>
            <Copy text={JSON.stringify(data, null, 2)} label="Copy the context as JSON" />
          </Group>
          {!data.exact && (
            <Alert color="yellow">
              This version of Drover renders the log differently from the one that made the request, so this is not
              exactly what was sent.
            </Alert>
          )}
          <Shown prompt={data} before={earlier && before.data} since={earlier} />
        </Stack>
      )}
    </Loaded>
  );
}

/** Which messages the earlier prompt lacked, and how many of its own have gone or changed. */
function compare({ messages }: Prompt, before: Prompt | undefined) {
  const unmatched = Map.groupBy(before?.messages ?? [], (message) => JSON.stringify(message));
  const isNew = messages.map((message) => !!before && !unmatched.get(JSON.stringify(message))?.pop());
  return { isNew, added: isNew.filter(Boolean).length, gone: [...unmatched.values()].flat().length };
}

function Shown({ prompt, before, since }: { prompt: Prompt; before?: Prompt; since?: Step }) {
  const { system, tools, messages } = prompt;
  const { isNew, added, gone } = useMemo(() => compare(prompt, before), [prompt, before]);
  const [shown, setShown] = useState(messagesShown.first);
  const hidden = Math.max(messages.length - shown, 0);
  const differs = (part: "system" | "tools") =>
    !!before && JSON.stringify(before[part]) !== JSON.stringify(prompt[part]);
  const news =
    before && since && ` · since step ${since.index + 1}: ${added} new${gone ? `, ${gone} gone or changed` : ""}`;
  return (
    <>
      <Accordion
        multiple
        variant="contained"
        keepMounted={false}
        transitionDuration={0}
        classNames={{ label: classes.foldLabel }}
      >
        <Fold name="System prompt" about={`${count(system.length)} characters`} isChanged={differs("system")}>
          <Folded text={system || "(none)"} lines={40} />
        </Fold>
        <Fold name="Tools" about={`${tools.length}`} isChanged={differs("tools")}>
          {tools.map(({ name, description, input_schema }) => (
            <Labelled key={name} label={name}>
              <Folded text={`${description}\n${JSON.stringify(input_schema, null, 2)}`} lines={3} />
            </Labelled>
          ))}
        </Fold>
        {prompt.compactions.length > 0 && (
          <Fold name="Compactions" about={`${prompt.compactions.length}`}>
            {prompt.compactions.map(({ seq, type }) => (
              <Text key={seq} size="sm">
                At position {seq} of the log: {compactions[type]}
              </Text>
            ))}
          </Fold>
        )}
      </Accordion>
      <Labelled label={`${messages.length} ${messages.length === 1 ? "message" : "messages"}${news ?? ""}`}>
        {hidden > 0 && (
          <Button size="xs" variant="default" onClick={() => setShown(shown + messagesShown.more)}>
            Show {hidden > messagesShown.more && `${messagesShown.more} of `}
            {hidden} earlier
          </Button>
        )}
        <ol className={classes.messages} aria-label="Messages">
          {messages.slice(hidden).map((message, at) => (
            <Message key={hidden + at} message={message} isNew={!!isNew[hidden + at]} />
          ))}
        </ol>
      </Labelled>
    </>
  );
}

function Fold({
  name,
  about,
  isChanged,
  children,
}: {
  name: string;
  about: string;
  isChanged?: boolean;
  children: ReactNode;
}) {
  return (
    <Accordion.Item value={name.replaceAll(" ", "-")}>
      <Accordion.Control>
        {name}
        <Text span size="xs" c="dimmed">
          {about}
        </Text>
        {isChanged && <Badge size="sm">Changed</Badge>}
      </Accordion.Control>
      <Accordion.Panel>
        <Stack gap="xs">{children}</Stack>
      </Accordion.Panel>
    </Accordion.Item>
  );
}
