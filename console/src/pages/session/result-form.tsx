import { Button, Checkbox, Group, Stack } from "@mantine/core";
import { useState } from "react";
import { useMay } from "../../api/caller.ts";
import { drover } from "../../api/sign-in.ts";
import { Failure } from "../../parts/states.tsx";
import { useDraft } from "./draft.ts";
import { MessageInput } from "./message-input.tsx";

/** Lets a person answer a custom tool's call. A program mostly does that at once, so the form opens only on request. */
export function ResultForm({ session, id }: { session: string; id: string }) {
  const mayWrite = useMay("sessions:write");
  const [isError, setIsError] = useState(false);
  const { text, setText, sending } = useDraft(`${session} ${id}`, (text) => {
    const result = { content: [{ type: "text" as const, text }], is_error: isError };
    return drover.post("/v1/sessions/:session/events", {
      params: { session },
      body: { events: [{ type: "user.custom_tool_result", custom_tool_use_id: id, ...result }] },
    });
  });
  const [isOpen, setOpen] = useState(text !== "");
  if (!mayWrite) return null;
  if (!isOpen)
    return (
      <Button variant="default" size="xs" w="fit-content" onClick={() => setOpen(true)}>
        Give the result yourself
      </Button>
    );

  return (
    <Stack
      component="form"
      gap="xs"
      onSubmit={(event) => {
        event.preventDefault();
        if (text.trim() && !sending.isPending) sending.mutate();
      }}
    >
      {sending.error && <Failure error={sending.error} />}
      <MessageInput aria-label="The result" value={text} onText={setText} autoFocus={!text} />
      <Group justify="space-between">
        <Checkbox
          size="xs"
          label="The call failed"
          checked={isError}
          onChange={(event) => setIsError(event.currentTarget.checked)}
        />
        <Button type="submit" size="xs" disabled={!text.trim()} loading={sending.isPending}>
          Send the result
        </Button>
      </Group>
    </Stack>
  );
}
