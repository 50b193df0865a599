import { useDocumentVisibility } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useId, useState, useSyncExternalStore } from "react";
import { liveMs, settingsOf } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import type { Query } from "../../parts/states.tsx";
import { Feed, type View } from "./feed.ts";

/** Keeps a session up to date while its page is in view. */
export function useFeed(session: string, thread?: string): [Feed, Query<View>] {
  const [feed] = useState(() => new Feed(drover, session, thread));
  const data = useSyncExternalStore(feed.subscribe, () => feed.view);
  // Some changes have no event, such as a pause, so the log is polled as well.
  const { error, refetch } = useQuery({
    queryKey: ["feed", useId()],
    queryFn: () => feed.catchUp().then(() => null),
    gcTime: 0,
    ...settingsOf({ live: true }),
  });

  // A browser allows a host six connections, which hidden tabs must not use up.
  const isFollowed = useDocumentVisibility() === "visible" && !!data && !data.session.archived_at && !error;
  useEffect(() => {
    if (!isFollowed) return undefined;
    const leaving = new AbortController();
    let retry: ReturnType<typeof setTimeout> | undefined;
    const follow = () =>
      void feed.follow(leaving.signal).catch(() => {
        if (!leaving.signal.aborted) retry = setTimeout(follow, liveMs);
      });
    follow();
    return () => {
      leaving.abort();
      clearTimeout(retry);
    };
  }, [feed, isFollowed]);

  return [feed, { data, error, refetch }];
}

/** The parts of the reply that is being written. */
export function useGlimpse(feed: Feed, view: View | undefined): readonly string[] {
  const present = () => feed.glimpses.find(({ request }) => request === view?.latest.request?.id);
  return useSyncExternalStore(feed.subscribe, present)?.parts ?? [];
}
