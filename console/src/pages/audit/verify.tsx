import { Alert, Text, TextInput } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { openForm } from "../../parts/form.tsx";
import { Verbatim } from "../../parts/text.tsx";

const problems = {
  changed: "does not fit its hash",
  missing: "is missing",
  rewritten: "belongs to a chain that has been written anew",
};

export function verifyTrail(): void {
  openForm({
    title: "Verify the trail",
    verb: "Verify",
    initial: { head: "" },
    fields: (form) => (
      <>
        <Text size="sm">This checks the hashes of the trail and of every session's log.</Text>
        <TextInput
          label="An earlier head"
          description="Only with one that you kept elsewhere can it tell that all was not written anew."
          placeholder="SEQ:HASH"
          data-autofocus
          {...form.getInputProps("head")}
        />
      </>
    ),
    send: ({ head }) => drover.get("/drover/v1/verify", { query: { head: head.trim() || undefined } }),
    result: (verification) => <Verdict {...verification} />,
  });
}

function Verdict({ break: broken, head, checked }: ReplyOf<"GET", "/drover/v1/verify">) {
  if (broken)
    return (
      <Alert color="red" title="The chain is broken">
        {broken.session_id
          ? `Entry ${broken.seq} of session ${broken.session_id}`
          : `Record ${broken.seq} of the trail`}{" "}
        {problems[broken.problem]}.
      </Alert>
    );
  return (
    <>
      <Alert color="green" title="All is whole">
        Records: {checked.records}. Sessions: {checked.sessions}. Log entries: {checked.entries}.
      </Alert>
      <Text size="sm">Keep this head somewhere else, and give it next time:</Text>
      <Verbatim value={head} />
    </>
  );
}
