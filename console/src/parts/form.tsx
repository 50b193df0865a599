import { Button, Group, Stack } from "@mantine/core";
import { type UseFormReturnType, useForm } from "@mantine/form";
import { randomId } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { queries } from "../api/queries.ts";
import { Failure } from "./states.tsx";

export type Form<Values> = UseFormReturnType<Values>;

interface FormDialog<Values, Reply> {
  readonly title: string;
  /** On the button that sends it. */
  readonly verb: string;
  readonly initial: Values;
  readonly fields: (form: Form<Values>) => ReactNode;
  readonly send: (values: Values) => Promise<Reply>;
  /** Takes the form's place once it has been sent. Without it, the dialog closes. */
  readonly result?: (reply: Reply) => ReactNode;
  readonly onDone?: (reply: Reply) => unknown;
}

/** A dialog with a form. A refusal leaves what was typed in place, and closing leaves nothing of it behind. */
export function openForm<Values extends Record<string, unknown>, Reply>(dialog: FormDialog<Values, Reply>): void {
  const modalId = randomId();
  modals.open({
    modalId,
    title: dialog.title,
    size: "lg",
    closeOnClickOutside: false,
    children: <Body {...dialog} modalId={modalId} />,
  });
}

function Body<Values extends Record<string, unknown>, Reply>(props: FormDialog<Values, Reply> & { modalId: string }) {
  const { verb, initial, fields, send, result, onDone, modalId } = props;
  const close = () => modals.close(modalId);
  const form = useForm({ initialValues: initial });
  // A stray key must not cost what was typed, or a secret that is shown once.
  const closeOnEscape = !form.isDirty();
  useEffect(() => modals.updateModal({ modalId, closeOnEscape }), [modalId, closeOnEscape]);
  const sending = useMutation({
    mutationFn: send,
    // What was sent, or what came back, may be a secret.
    gcTime: 0,
    onSuccess(reply) {
      if (!result) close();
      onDone?.(reply);
      void queries.invalidateQueries();
    },
  });
  if (sending.isSuccess && result)
    return (
      <Stack>
        {result(sending.data)}
        <Button ml="auto" onClick={close} autoFocus>
          Done
        </Button>
      </Stack>
    );
  return (
    <form onSubmit={form.onSubmit((values) => sending.mutate(values))} autoComplete="off">
      <Stack>
        {fields(form)}
        {sending.error && <Failure error={sending.error} />}
        <Group justify="flex-end" gap="xs">
          <Button variant="default" onClick={close}>
            Cancel
          </Button>
          <Button type="submit" loading={sending.isPending || sending.isSuccess}>
            {verb}
          </Button>
        </Group>
      </Stack>
    </form>
  );
}

/** The choices of a select, from their labels. */
export function choices<Value extends string>(labels: Readonly<Record<Value, string>>) {
  return (Object.entries(labels) as [Value, string][]).map(([value, label]) => ({ value, label }));
}
