import { ActionIcon, Button, Menu, Switch } from "@mantine/core";
import { Ellipsis, Plus } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useChange } from "../api/queries.ts";
import { confirm } from "./confirm.ts";

interface Action {
  readonly label: string;
  /** What it does that cannot be undone. With this, the user is asked first. */
  readonly warning?: string;
  readonly run: () => unknown;
}

interface ActionsProps {
  /** The name of what they act on. */
  readonly on: string;
  /** One that does not apply is false. */
  readonly actions: readonly (Action | false)[];
  /** They stand in a table, and not beside a page's title. */
  readonly inRow?: boolean;
}

/** A button for one action, or a menu for more. A failure is told in a notification. */
export function Actions({ on, actions, inRow }: ActionsProps) {
  const change = useChange(async ({ run }: Action) => await run());
  const choose = (action: Action) => {
    const { label, warning } = action;
    if (warning) confirm({ title: `${label} ${on}?`, about: warning, verb: label }, () => change.mutate(action));
    else change.mutate(action);
  };
  const offered = actions.filter((action) => action !== false);
  const [first, second] = offered;
  if (!first) return null;
  if (!second)
    return (
      <Button
        variant="default"
        size={inRow ? "compact-xs" : undefined}
        loading={change.isPending}
        aria-label={`${first.label} ${on}`}
        onClick={() => choose(first)}
      >
        {first.label}
      </Button>
    );
  return (
    <Menu position="bottom-end" width={200}>
      <Menu.Target>
        <ActionIcon variant="default" size={inRow ? 24 : 36} loading={change.isPending} aria-label={`Actions on ${on}`}>
          <Ellipsis size={16} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        {offered.map((action) => (
          <Menu.Item
            key={action.label}
            c={action.warning && "var(--mantine-color-error)"}
            onClick={() => choose(action)}
          >
            {action.label}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}

export function Add({
  onClick,
  loading,
  children,
}: {
  onClick: () => unknown;
  loading?: boolean;
  children: ReactNode;
}) {
  return (
    <Button leftSection={<Plus size={16} />} loading={loading} onClick={() => void onClick()}>
      {children}
    </Button>
  );
}

/** Whether a list also shows what is out of use, and the switch that says so. */
export function useSwitch(label: string): [boolean, ReactNode] {
  const [isOn, setOn] = useState(false);
  return [isOn, <Switch key={label} label={label} mr="xs" checked={isOn} onChange={() => setOn(!isOn)} />];
}
