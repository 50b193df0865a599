import { ActionIcon, Button, Group, Menu, TextInput, Tooltip } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import type { Session } from "drover/client";
import {
  Archive,
  Download,
  Ellipsis,
  Info,
  type LucideIcon,
  OctagonX,
  Package,
  Pause,
  Pencil,
  Play,
  Square,
  StepForward,
  Trash2,
} from "lucide-react";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { download } from "../../api/download.ts";
import { useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { confirm } from "../../parts/confirm.ts";
import { openForm } from "../../parts/form.tsx";
import { Details } from "./details.tsx";
import { isPaused, isWorking, type View } from "./feed.ts";

interface ControlProps {
  readonly label: string;
  readonly about: string;
  readonly icon: LucideIcon;
  readonly act: () => Promise<unknown>;
  readonly isMain?: boolean;
  readonly disabled?: boolean;
}

function Control({ label, about, icon: Icon, act, isMain, disabled }: ControlProps) {
  const change = useChange(act);
  return (
    <Button
      size="xs"
      variant={isMain ? "filled" : "default"}
      title={about}
      leftSection={<Icon size={13} />}
      disabled={disabled}
      onClick={() => change.isPending || change.mutate()}
    >
      {label}
    </Button>
  );
}

export function Controls({ view }: { view: View }) {
  const { session, awaited, latest, queued } = view;
  const params = { session: session.id };
  const [mayWrite, mayApprove] = [useMay("sessions:write"), useMay("sessions:approve")];
  const [areDetailsOpen, details] = useDisclosure();
  const isOpen = !session.archived_at;
  const [working, paused] = [isWorking(view), isPaused(view)];
  const hasTurn = working || awaited.length > 0 || queued.length > 0 || latest.stop === "paused";
  const mayLetGo = session.drover.suspension ? mayApprove : mayWrite;

  return (
    <Group gap={6}>
      {isOpen && paused && mayLetGo && (
        <Control
          label="Resume"
          about="Go on without stopping"
          icon={Play}
          isMain
          act={() => drover.post("/drover/v1/sessions/:session/resume", { params })}
        />
      )}
      {isOpen && paused && mayLetGo && mayWrite && (
        <Control
          label="Step"
          about="Take one step, and stop again"
          icon={StepForward}
          disabled={working}
          act={() => drover.post("/drover/v1/sessions/:session/step", { params })}
        />
      )}
      {isOpen && !paused && mayWrite && (
        <Control
          label="Pause"
          about="Stop before the next step"
          icon={Pause}
          act={() => drover.post("/drover/v1/sessions/:session/pause", { params })}
        />
      )}
      {isOpen && hasTurn && (mayWrite || mayApprove) && (
        <Control
          label="Interrupt"
          about="End the turn now"
          icon={Square}
          act={() =>
            drover.post("/v1/sessions/:session/events", { params, body: { events: [{ type: "user.interrupt" }] } })
          }
        />
      )}
      <Tooltip label="Details">
        <ActionIcon variant="default" size={30} aria-label="Details" onClick={details.open}>
          <Info size={15} />
        </ActionIcon>
      </Tooltip>
      <Details view={view} opened={areDetailsOpen} onClose={details.close} />
      <More session={session} isWorking={working} />
    </Group>
  );
}

function More({ session, isWorking }: { session: Session; isWorking: boolean }) {
  const navigate = useNavigate();
  const params = { session: session.id };
  const mayWrite = useMay("sessions:write");

  const save = useChange(() =>
    download(drover.fetch("GET", "/drover/v1/sessions/:session/transcript", { params }), `${session.id}.jsonl`),
  );
  const bundle = useChange(() =>
    download(drover.fetch("GET", "/drover/v1/sessions/:session/export", { params }), `${session.id}.tar`),
  );
  const terminate = useChange(() => drover.post("/drover/v1/sessions/:session/terminate", { params }));
  const archive = useChange(() => drover.post("/v1/sessions/:session/archive", { params }));
  const remove = useChange(() => drover.delete("/v1/sessions/:session", { params }), {
    done: "The session was deleted.",
    onDone: () => void navigate("/sessions"),
  });
  const kept = "It can still be read and forked, but takes no more messages.";
  const ending = isWorking
    ? { verb: "Terminate", icon: OctagonX, change: terminate, about: `It is interrupted and archived. ${kept}` }
    : { verb: "Archive", icon: Archive, change: archive, about: kept };
  const deleting = { title: "Delete this session?", about: "Its log and its files go for good.", verb: "Delete" };

  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <ActionIcon variant="default" size={30} aria-label="More actions">
          <Ellipsis size={15} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        {mayWrite && !session.archived_at && (
          <Menu.Item leftSection={<Pencil size={14} />} onClick={() => rename(session)}>
            Rename
          </Menu.Item>
        )}
        <Menu.Item leftSection={<Download size={14} />} onClick={() => save.mutate()}>
          Download the transcript
        </Menu.Item>
        {!isWorking && (
          <Menu.Item leftSection={<Package size={14} />} onClick={() => bundle.mutate()}>
            Export the session
          </Menu.Item>
        )}
        {mayWrite && !session.archived_at && (
          <Menu.Item
            leftSection={<ending.icon size={14} />}
            onClick={() => confirm({ ...ending, title: `${ending.verb} this session?` }, () => ending.change.mutate())}
          >
            {ending.verb}
          </Menu.Item>
        )}
        {mayWrite && !isWorking && (
          <Menu.Item
            color="red"
            leftSection={<Trash2 size={14} />}
            onClick={() => confirm(deleting, () => remove.mutate())}
          >
            Delete
          </Menu.Item>
        )}
      </Menu.Dropdown>
    </Menu>
  );
}

function rename({ id, title }: Session): void {
  openForm({
    title: "Rename the session",
    verb: "Rename",
    initial: { title: title ?? "" },
    fields: (form) => <TextInput label="Title" data-autofocus {...form.getInputProps("title")} />,
    send: ({ title }) =>
      drover.post("/v1/sessions/:session", { params: { session: id }, body: { title: title.trim() || null } }),
  });
}
