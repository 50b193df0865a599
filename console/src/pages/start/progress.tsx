import { Button, Group, Loader, Paper, Stack, Text } from "@mantine/core";
import { useDidUpdate } from "@mantine/hooks";
import type { ItemOf } from "drover/client";
import { ArrowRight } from "lucide-react";
import { Link } from "react-router";
import { useGet } from "../../api/queries.ts";
import { CallInput } from "../../parts/call.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { Section } from "../../parts/page.tsx";
import { Failure, Loaded } from "../../parts/states.tsx";
import { useFeed, useGlimpse } from "../session/use-feed.ts";

const shownTypes = ["agent.message", "agent.tool_use", "session.error", "session.status_idle"];

/** The last few things that the first session has done. Its own page has all the rest. */
export function Progress({ sessionId }: { sessionId: string }) {
  const events = useGet(
    "/v1/sessions/:session/events",
    { params: { session: sessionId }, query: { types: shownTypes, order: "desc", limit: 5 } },
    { live: true },
  );
  const [feed, { data: view }] = useFeed(sessionId);
  const glimpse = useGlimpse(feed, view);
  useDidUpdate(() => void events.refetch(), [view?.to]);
  const open = (
    <Button component={Link} to={`/sessions/${sessionId}`} size="xs" rightSection={<ArrowRight size={14} />}>
      Open the session
    </Button>
  );
  return (
    <Section title="What it does" actions={open}>
      <Paper p="md">
        <Loaded query={events}>
          {({ data }) => (
            <Stack gap="sm" role="log" aria-label="The session's latest events">
              {data.toReversed().map((event) => (
                <Step key={event.id} event={event} />
              ))}
              {glimpse.map((text, index) => (
                <Markdown key={index}>{text}</Markdown>
              ))}
              {data[0]?.type !== "session.status_idle" && (
                <Group gap="xs">
                  <Loader size="xs" />
                  <Text size="sm" c="dimmed">
                    Working
                  </Text>
                </Group>
              )}
            </Stack>
          )}
        </Loaded>
      </Paper>
    </Section>
  );
}

function Step({ event }: { event: ItemOf<"/v1/sessions/:session/events"> }) {
  switch (event.type) {
    case "agent.message":
      return <Markdown>{event.content.map(({ text }) => text).join("")}</Markdown>;
    case "agent.tool_use":
      return <CallInput name={event.name} input={event.input} />;
    case "session.error":
      return <Failure error={event.error.message} />;
    case "session.status_idle":
      return event.stop_reason.type === "requires_action" && <Text size="sm">It waits for you in its session.</Text>;
    default:
      return null;
  }
}
