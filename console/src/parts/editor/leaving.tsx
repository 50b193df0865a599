import { Button, Group, Modal } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useBlocker } from "react-router";

/** Asks before the user leaves something unsaved. */
export function Leaving({ wouldLose }: { wouldLose: () => boolean }) {
  const blocker = useBlocker(wouldLose);
  useWindowEvent("beforeunload", (event) => wouldLose() && event.preventDefault());
  return (
    <Modal title="Leave without saving?" opened={blocker.state === "blocked"} onClose={() => blocker.reset?.()}>
      What you have typed here would be lost.
      <Group justify="flex-end" gap="xs" mt="md">
        <Button variant="default" onClick={blocker.reset} data-autofocus>
          Stay
        </Button>
        <Button color="red" onClick={blocker.proceed}>
          Leave
        </Button>
      </Group>
    </Modal>
  );
}
