import { Stack } from "@mantine/core";
import { useState } from "react";
import { Labelled } from "../../parts/labelled.tsx";
import { Browser } from "../files/browser.tsx";
import { Changes } from "../files/changes.tsx";
import { NoSandbox, SandboxChoice } from "../files/sandboxes.tsx";
import type { AtStep } from "./inspector.tsx";

/** The files as they were after a step, and what it did to them. */
export function StepFiles({ session, steps, step: { span, index } }: AtStep) {
  const { sandboxes } = session.drover;
  const [chosen, choose] = useState<string>();
  if (sandboxes.length === 0) return <NoSandbox />;
  const touched = span.type === "tool" ? span.sandbox_id : null;
  const sandbox = chosen ?? sandboxes.find(({ id }) => id === touched)?.name ?? "main";
  const mayChange = touched !== null || (span.type === "moment" && (span.cause === "files" || span.cause === "rewind"));
  const before = steps.findLast((each) => each.index < index && each.span.seq < span.seq);
  const point = { session: session.id, sandbox, event_id: span.event_id };
  return (
    <Stack gap="md">
      <SandboxChoice session={session} value={sandbox} onChange={choose} />
      <Labelled label="After this step">
        <Browser key={sandbox} point={point} />
      </Labelled>
      {mayChange && (
        <Labelled label="Changed by this step">
          <Changes point={point} from={before?.span.event_id} />
        </Labelled>
      )}
    </Stack>
  );
}
