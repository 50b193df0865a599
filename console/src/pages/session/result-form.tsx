import { Button, Checkbox, Group, Paper, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { useMay } from "../../api/caller.ts";
import { drover } from "../../api/sign-in.ts";
import { CallInput } from "../../parts/call.tsx";
import { Failure } from "../../parts/states.tsx";
import { useDraft } from "./draft.ts";
import { MessageInput } from "./message-input.tsx";
import type { CallRow } from "./rows.ts";

/** A call of a custom tool, whose result a person may give in place of the program that should. */
export function ResultForm({ session, row: { key: id, call } }: { session: string; row: CallRow }) {
  const mayWrite = useMay("sessions:write");
  const [isError, setIsError] = useState(false);
  const { text, setText, sending } = useDraft(id, (text) => {
    const result = { content: [{ type: "text" as const, text }], is_error: isError };
    return drover.post("/v1/sessions/:session/events", {
      params: { session },
      body: { events: [{ type: "user.custom_tool_result", custom_tool_use_id: id, ...result }] },
    });
  });

  return (
    <Paper
      component="form"
      p="md"
      style={{ borderLeft: "3px solid var(--mantine-color-yellow-5)" }}
      onSubmit={(event) => {
        event.preventDefault();
        if (text.trim() && !sending.isPending) sending.mutate();
      }}
    >
      <Stack gap="sm">
        <Text fw={600}>Waits for the result of {call.name}</Text>
        <CallInput name={call.name} input={call.input} />
        {sending.error && <Failure error={sending.error} />}
        {mayWrite && (
          <>
            <MessageInput
              aria-label="The result"
              placeholder="Answer in place of your program"
              value={text}
              onText={setText}
            />
            <Group justify="space-between">
              <Checkbox
                label="The call failed"
                checked={isError}
                onChange={(event) => setIsError(event.currentTarget.checked)}
              />
              <Button type="submit" disabled={!text.trim()} loading={sending.isPending}>
                Send the result
              </Button>
            </Group>
          </>
        )}
      </Stack>
    </Paper>
  );
}
