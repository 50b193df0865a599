import { Button, Group, Stack } from "@mantine/core";
import { drover } from "../../api/sign-in.ts";
import { Failure } from "../../parts/states.tsx";
import classes from "./conversation.module.css";
import { useDraft } from "./draft.ts";
import { isPaused, isWorking, type View } from "./feed.ts";
import { MessageInput } from "./message-input.tsx";

/** What would become of a message. */
function prospectOf(view: View): { hint: string; verb: string; isRefused?: true } {
  if (isWorking(view)) return { hint: "Steer the agent before its next step", verb: "Steer" };
  if (view.awaited.length > 0) return { hint: "Answer above first, or interrupt", verb: "Send", isRefused: true };
  if (view.session.drover.activity === "budget_reached")
    return { hint: "Raise the limit first", verb: "Send", isRefused: true };
  return { hint: isPaused(view) ? "Write to the paused agent" : "Write to the agent", verb: "Send" };
}

export function Composer({ view, onSent }: { view: View; onSent: () => void }) {
  const { id } = view.session;
  const { text, setText, sending } = useDraft(id, (text, headers) =>
    drover.post("/v1/sessions/:session/events", {
      params: { session: id },
      body: { events: [{ type: "user.message", content: [{ type: "text", text }] }] },
      headers,
    }),
  );
  const { hint, verb, isRefused } = prospectOf(view);
  const isBlank = !text.trim();

  return (
    <Stack
      component="form"
      className={classes.composer}
      gap="xs"
      onSubmit={(event) => {
        event.preventDefault();
        if (!isBlank && !isRefused && !sending.isPending) sending.mutate(undefined, { onSuccess: onSent });
      }}
    >
      {sending.error && <Failure error={sending.error} title="Not sent. Your message is still below." />}
      <Group gap="xs" align="flex-end" wrap="nowrap">
        <MessageInput
          aria-label="Message"
          placeholder={hint}
          description={isRefused && !isBlank ? hint : undefined}
          value={text}
          onText={setText}
          readOnly={sending.isPending}
        />
        <Button type="submit" w={76} px={0} disabled={isBlank || isRefused} loading={sending.isPending}>
          {verb}
        </Button>
      </Group>
    </Stack>
  );
}
