import { NativeSelect } from "@mantine/core";
import type { Session } from "drover/client";
import { ServerOff } from "lucide-react";
import { Empty } from "../../parts/states.tsx";

export function SandboxChoice({
  session,
  value,
  onChange,
}: {
  session: Session;
  value: string;
  onChange: (name: string) => void;
}) {
  const { sandboxes } = session.drover;
  if (sandboxes.length < 2) return null;
  return (
    <NativeSelect
      size="xs"
      w={180}
      aria-label="Sandbox"
      data={sandboxes.map(({ name }) => ({ value: name, label: `Sandbox ${name}` }))}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export function NoSandbox() {
  return (
    <Empty
      icon={ServerOff}
      title="No workspace here"
      about="This session's environment is self-hosted, so its files are with its worker."
    />
  );
}
