import { Button, Center, Loader } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { ArrowDown } from "lucide-react";
import { useEffect, useState } from "react";
import { type Components, Virtuoso } from "react-virtuoso";
import { useMay } from "../../api/caller.ts";
import { Failure } from "../../parts/states.tsx";
import { ThreadBar } from "../threads/bar.tsx";
import { Composer } from "./composer.tsx";
import classes from "./conversation.module.css";
import { answererOf, type Feed, type View } from "./feed.ts";
import { useFollowing } from "./following.ts";
import { RowView } from "./row.tsx";
import type { Row } from "./rows.ts";
import { Tail } from "./tail.tsx";

/** The list numbers its rows, and older ones need numbers below that of the first. */
const firstIndex = 1e9;
/** Older rows are fetched once the reader is this near the oldest. */
const rowsAhead = 40;

interface Context {
  readonly feed: Feed;
  readonly view: View;
  readonly olderError: Error | null;
  readonly readOlder: () => void;
}

const components: Components<Row, Context> = {
  Header: ({ context: { view, olderError, readOlder } }) => (
    <div className={classes.column}>
      {olderError ? (
        <Failure error={olderError} title="Earlier steps could not be read" retry={readOlder} />
      ) : (
        <Center h={20}>{view.from > 1 && <Loader size="xs" type="dots" color="gray" />}</Center>
      )}
    </div>
  ),
  Footer: ({ context: { feed, view } }) => <Tail feed={feed} view={view} />,
};

/** Only the primary thread can be written to. */
export function Conversation({ feed, view, isPrimary }: { feed: Feed; view: View; isPrimary: boolean }) {
  const { session, rows, names, awaited, prepended, from } = view;
  const { isFollowing, follow, onResize, setScroller } = useFollowing();
  const mayWrite = useMay("sessions:write");
  /** The rows that the reader has opened or closed. Rows themselves last only while they are in view. */
  const [toggled, setToggled] = useState<Readonly<Record<string, boolean>>>({});
  const [topIndex, setTopIndex] = useState<number>();

  const { mutate: readOlder, error: olderError, isPending } = useMutation({ mutationFn: () => feed.readOlder() });
  const rowsAbove = topIndex === undefined ? rows.length : topIndex - (firstIndex - prepended);
  const wantsOlder = from > 1 && rowsAbove < rowsAhead && !isPending && !olderError;
  useEffect(() => {
    if (wantsOlder) readOlder();
  }, [wantsOlder, from, readOlder]);

  return (
    <>
      {!isPrimary && <ThreadBar session={session} thread={view.thread_id} />}
      <div className={classes.list}>
        <Virtuoso
          role="region"
          aria-label="Conversation"
          data={rows}
          context={{ feed, view, olderError, readOlder }}
          components={components}
          firstItemIndex={firstIndex - prepended}
          initialTopMostItemIndex={{ index: "LAST", align: "end" }}
          increaseViewportBy={600}
          skipAnimationFrameInResizeObserver
          computeItemKey={(_, row) => row.key}
          scrollerRef={setScroller as (scroller: HTMLElement | Window | null) => void}
          totalListHeightChanged={onResize}
          rangeChanged={({ startIndex }) => setTopIndex(Math.floor(startIndex / 10) * 10)}
          itemContent={(_, row) => (
            <RowView
              row={row}
              session={session.id}
              names={names}
              answerer={answererOf(view, row)}
              isOpen={toggled[row.key]}
              setToggled={setToggled}
            />
          )}
        />
        {!isFollowing && (
          <Button
            className={classes.jump}
            size="xs"
            radius="xl"
            variant={awaited.length > 0 ? "filled" : "default"}
            leftSection={<ArrowDown size={13} />}
            onClick={follow}
          >
            Go to the latest
          </Button>
        )}
      </div>
      {mayWrite && isPrimary && !session.archived_at && <Composer view={view} onSent={follow} />}
    </>
  );
}
