import { modals } from "@mantine/modals";

/** Asks before something that cannot be undone. `verb` is on the button that does it. */
export function confirm({ title, about, verb }: { title: string; about: string; verb: string }, go: () => void): void {
  modals.openConfirmModal({
    title,
    children: about,
    labels: { confirm: verb, cancel: "Cancel" },
    confirmProps: { color: "red" },
    onConfirm: go,
  });
}
