import { Box, Button, Group, Stack, Text, TextInput } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import type { Approval, BodyOf, EarlierAnswer } from "drover/client";
import { Check, Play, X } from "lucide-react";
import { type ReactNode, type SyntheticEvent, useState } from "react";
import { useMay } from "../../api/caller.ts";
import { useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Revealed } from "../../parts/revealed.tsx";

type Event = BodyOf<"POST", "/v1/sessions/:session/events">["events"][number];

/** The buttons and fields with which a person answers. */
export function Answers({ approval, isGone }: { approval: Approval; isGone?: boolean }) {
  const [mayApprove, mayWrite] = [useMay("sessions:approve"), useMay("sessions:write")];
  if (!mayApprove && !(mayWrite && approval.kind === "question"))
    return (
      <Text size="sm" c="dimmed">
        Your key cannot answer this: that takes the scope sessions:approve.
      </Text>
    );
  const Form = { call: Confirm, write: Confirm, question: Reply, suspension: Resume }[approval.kind];
  return <Form approval={approval} isGone={isGone} />;
}

type FormProps = Parameters<typeof Answers>[0];

/** A note takes the place of the controls, and keeps their height, so that nothing below moves. */
function Unless({ note, children }: { note: string | false | undefined; children: ReactNode }) {
  return (
    <Box pos="relative">
      <Box style={{ visibility: note ? "hidden" : undefined }}>{children}</Box>
      {note && (
        <Text size="sm" fw={550} role="status" pos="absolute" inset={0} style={{ alignContent: "center" }}>
          {note}
        </Text>
      )}
    </Box>
  );
}

const gone = "No longer waiting: answered by someone else, interrupted or expired.";

function lateness({ outcome, key_name, key_id }: EarlierAnswer): string {
  if (outcome === "closed") return "It had been interrupted or had expired, so your answer changed nothing.";
  const deed = { allow: "approved", deny: "denied", answered: "answered" }[outcome];
  return `${key_name ?? key_id} ${deed} this first, so your answer changed nothing.`;
}

/** The outcome is also a notification, as the card is about to go. */
function useAnswer({ session }: Approval) {
  return useChange(
    async ({ event, done }: { event: Event; done: string }) => {
      const { data } = await drover.post("/v1/sessions/:session/events", {
        params: { session: session.id },
        body: { events: [event] },
      });
      const earlier = data[0]?.drover?.earlier;
      return { isLate: !!earlier, message: earlier ? lateness(earlier) : done };
    },
    {
      onDone: ({ isLate, message }) =>
        notifications.show({ message, ...(isLate && { title: "Too late", color: "orange", autoClose: false }) }),
    },
  );
}

const submitting = (go: () => void) => (event: SyntheticEvent) => {
  event.preventDefault();
  go();
};

function Confirm({ approval, isGone }: FormProps) {
  const answer = useAnswer(approval);
  const [reason, setReason] = useState<string>();
  const confirmation = { type: "user.tool_confirmation", tool_use_id: approval.id } as const;
  const approve = () => answer.mutate({ event: { ...confirmation, result: "allow" }, done: "Approved." });
  const deny = () =>
    answer.mutate({
      event: { ...confirmation, result: "deny", deny_message: reason?.trim() || null },
      done: "Denied.",
    });

  if (reason === undefined)
    return (
      <Unless note={answer.data?.message ?? (isGone && !answer.isPending && gone)}>
        <Group gap="xs">
          <Button leftSection={<Check size={15} />} loading={answer.isPending} onClick={approve}>
            Approve
          </Button>
          <Button
            variant="default"
            leftSection={<X size={15} />}
            disabled={answer.isPending}
            // The proxy refuses a held request in words of its own, so a reason would reach nobody.
            onClick={approval.kind === "write" ? deny : () => setReason("")}
          >
            Deny
          </Button>
        </Group>
      </Unless>
    );
  // Someone who is typing is left to finish, and is then told who was first.
  return (
    <Unless note={answer.data?.message}>
      <Group component="form" gap="xs" onSubmit={submitting(deny)}>
        <TextInput
          aria-label="Why you deny it"
          placeholder="Tell the agent why (optional)"
          flex="1 1 220px"
          autoFocus
          value={reason}
          onChange={(event) => setReason(event.currentTarget.value)}
        />
        <Button type="submit" color="red" loading={answer.isPending}>
          Deny
        </Button>
        <Button variant="default" onClick={() => setReason(undefined)}>
          Cancel
        </Button>
      </Group>
    </Unless>
  );
}

function Reply({ approval, isGone }: FormProps) {
  const answer = useAnswer(approval);
  const [typed, setTyped] = useState("");
  const options = [approval.input?.options].flat().filter((option) => typeof option === "string");
  const reply = (text: string) =>
    answer.mutate({
      event: { type: "user.custom_tool_result", custom_tool_use_id: approval.id, content: [{ type: "text", text }] },
      done: "Answered.",
    });

  return (
    <Unless note={answer.data?.message ?? (isGone && !typed && !answer.isPending && gone)}>
      <Stack gap="xs">
        {options.length > 0 && (
          <Group gap="xs">
            {options.map((option, index) => (
              <Button
                key={index}
                variant="default"
                h="auto"
                mih={36}
                maw="100%"
                styles={{ label: { whiteSpace: "normal", display: "block", height: "auto" } }}
                disabled={answer.isPending}
                onClick={() => reply(option)}
              >
                <Revealed>{option}</Revealed>
              </Button>
            ))}
          </Group>
        )}
        <Group component="form" gap="xs" onSubmit={submitting(() => reply(typed))}>
          <TextInput
            aria-label="Your answer"
            placeholder={options.length > 0 ? "Or in your own words" : "Your answer"}
            flex="1 1 200px"
            required
            value={typed}
            onChange={(event) => setTyped(event.currentTarget.value)}
          />
          <Button type="submit" loading={answer.isPending}>
            Answer
          </Button>
        </Group>
      </Stack>
    </Unless>
  );
}

function Resume({ approval, isGone }: FormProps) {
  const params = { session: approval.session.id };
  const resume = useChange(() => drover.post("/drover/v1/sessions/:session/resume", { params }), { done: "Resumed." });
  return (
    <Unless note={isGone && (resume.isIdle ? gone : "Resumed.")}>
      <Button leftSection={<Play size={15} />} loading={resume.isPending} onClick={() => resume.mutate()}>
        Resume
      </Button>
    </Unless>
  );
}
