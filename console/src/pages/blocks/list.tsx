import { Alert, Checkbox, Code, NativeSelect, Textarea, TextInput } from "@mantine/core";
import type { ItemOf } from "drover/client";
import { OctagonX } from "lucide-react";
import { useCaller } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add } from "../../parts/actions.tsx";
import { Named, State } from "../../parts/facts.tsx";
import { choices, type Form, openForm } from "../../parts/form.tsx";
import { Listing } from "../../parts/listing.tsx";
import { AgentLink, IdInput, KeyName, SessionLink } from "../../parts/names.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

type Block = ItemOf<"/drover/v1/blocks">;

const kinds: Readonly<Record<Block["kind"], string>> = {
  session: "Session",
  agent: "Agent",
  key: "Key",
  tool: "Tool",
  host: "Host",
};

const effects: Readonly<Record<Block["kind"], string>> = {
  session: "Its turn is interrupted and its processes end. It takes no message until the block is lifted.",
  agent: "All its sessions are interrupted and their processes end. No new one starts.",
  key: "Its requests are refused, and all sessions that it started are interrupted.",
  tool: "Its running calls are cut, and new ones are denied.",
  host: "Connections to it are cut, and new ones are refused.",
};

const examples = { session: "sesn_…", tool: "bash, or mcp__github__*", host: "example.com, or *.example.com" };
const blank = { kind: "session" as Block["kind"], target: "", note: "", all_tenants: false };

export default function Blocks() {
  const blocks = useList("/drover/v1/blocks", {}, { live: true });
  const add = () =>
    openForm({
      title: "Add a block",
      verb: "Block",
      initial: blank,
      fields: (form) => <Fields form={form} />,
      send: ({ target, note, ...rest }) =>
        drover.post("/drover/v1/blocks", { body: { ...rest, target: target.trim(), note: note || null } }),
    });
  const lift = ({ id }: Block) => ({
    label: "Lift",
    warning: "What it blocks is allowed again at once. Interrupted sessions wait for their next message.",
    run: () => drover.delete("/drover/v1/blocks/:block", { params: { block: id } }),
  });
  return (
    <Page
      title="Blocks"
      about="A block stops something at once, and until it is lifted."
      actions={<Add onClick={add}>Add a block</Add>}
    >
      <Listing
        label="Blocks"
        query={blocks}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={OctagonX}
            title="Nothing is blocked"
            about="You can block a session, an agent, a key, a tool or a host."
          />
        }
        columns={[
          { title: "Kind", cell: ({ kind, all_tenants }) => `${kinds[kind]}${all_tenants ? ", in all tenants" : ""}` },
          { title: "Target", cell: (block) => <Named name={targetOf(block)} about={block.note} /> },
          {
            title: "State",
            cell: ({ enforced_at }) =>
              enforced_at ? <State color="red">In force</State> : <State color="yellow">Waiting for the hand</State>,
            from: "sm",
          },
          {
            title: "Added",
            cell: ({ created_at, created_by }) => (
              <>
                <Time at={created_at} /> by <KeyName id={created_by} />
              </>
            ),
            from: "md",
          },
          { cell: (block) => <Actions inRow on={`the block on ${block.target}`} actions={[lift(block)]} /> },
        ]}
      />
    </Page>
  );
}

function targetOf({ kind, target }: Block) {
  if (kind === "session") return <SessionLink id={target} />;
  if (kind === "agent") return <AgentLink id={target} />;
  return kind === "key" ? <KeyName id={target} /> : <Code>{target}</Code>;
}

function Fields({ form }: { form: Form<typeof blank> }) {
  const { kind } = form.values;
  const target = { label: "Target", required: true, ...form.getInputProps("target") };
  return (
    <>
      <NativeSelect label="Kind" data={choices(kinds)} data-autofocus {...form.getInputProps("kind")} />
      {kind === "agent" || kind === "key" ? (
        <IdInput kind={kind} {...target} />
      ) : (
        <TextInput placeholder={examples[kind]} {...target} />
      )}
      <Textarea
        label="Note"
        placeholder="Why, for whoever thinks of lifting it"
        autosize
        minRows={2}
        {...form.getInputProps("note")}
      />
      {useCaller().operator && (
        <Checkbox label="In all tenants" {...form.getInputProps("all_tenants", { type: "checkbox" })} />
      )}
      <Alert color="yellow" role="note">
        {effects[kind]}
      </Alert>
    </>
  );
}
