import { Stack } from "@mantine/core";
import { useFocusWithin, useHover, useMergedRef } from "@mantine/hooks";
import type { Approval } from "drover/client";
import { Inbox } from "lucide-react";
import { useState } from "react";
import { useList } from "../../api/queries.ts";
import { ShowMore } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { ApprovalCard } from "./card.tsx";

export default function Approvals() {
  const approvals = useList("/drover/v1/approvals", {}, { live: true });
  return (
    <Page title="Approvals" about="What sessions want of a person, oldest first.">
      <Loaded query={approvals}>{(waiting) => <Cards waiting={waiting} />}</Loaded>
      <ShowMore pages={approvals} />
    </Page>
  );
}

/** A session can be suspended again, and an approved question is then asked under the same id. */
const keyOf = ({ id, kind, created_at }: Approval) => `${id} ${kind} ${created_at}`;

/** No card moves while someone is at the list, or a click that was meant for one call could approve another. */
function Cards({ waiting }: { waiting: readonly Approval[] }) {
  const [hover, focus] = [useHover(), useFocusWithin()];
  const [list, setList] = useState<HTMLDivElement | null>(null);
  const ref = useMergedRef(setList, hover.ref, focus.ref);
  const [shown, setShown] = useState(waiting);
  const [shownKeys, waitingKeys] = [shown.map(keyOf), waiting.map(keyOf)];
  // A button that goes away takes the focus with it, and no event says so.
  const isHeld = hover.hovered || (focus.focused && list?.contains(document.activeElement));
  const due = isHeld ? [...shown, ...waiting.filter((each) => !shownKeys.includes(keyOf(each)))] : waiting;
  if (due.map(keyOf).join() !== shownKeys.join()) setShown(due);

  return (
    <Stack ref={ref} gap="sm">
      {due.map((each) => (
        <ApprovalCard key={keyOf(each)} approval={each} withSession isGone={!waitingKeys.includes(keyOf(each))} />
      ))}
      {due.length === 0 && (
        <Empty
          icon={Inbox}
          title="Nothing waits for you"
          about="Calls that need approval, questions from agents and suspended sessions appear here as they come."
        />
      )}
    </Stack>
  );
}
