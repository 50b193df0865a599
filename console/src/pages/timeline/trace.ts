import { useQuery } from "@tanstack/react-query";
import type { Span } from "drover/client";
import { limits } from "../../api/limits.ts";
import { queries } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";

const pollMs = { running: 700, resting: 2000 };

export interface KnownTrace {
  /** The same array for as long as nothing new has ended. */
  readonly ended: readonly Span[];
  readonly open: readonly Span[];
  readonly now: number;
  readonly page: string;
}

async function readOn(session: string, known: KnownTrace | undefined, signal: AbortSignal): Promise<KnownTrace> {
  let ended = known?.ended ?? [];
  for (let page = known?.page; ; ) {
    const request = { params: { session }, query: { page }, signal, timeoutMs: limits.consoleLiveReadMs };
    const { data, open, now, next_page, next_poll } = await drover.get("/drover/v1/sessions/:session/trace", request);
    if (data.length > 0) ended = [...ended, ...data];
    page = next_poll;
    if (next_page) continue;
    const isUnchanged = known?.page === page && open.length === 0;
    return isUnchanged ? known : { ended, open, now: Date.parse(now), page };
  }
}

/** A session's whole trace. Each read after the first asks only for what is new. */
export function useTrace(session: string, isRunning: boolean) {
  const queryKey = ["trace", session];
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => readOn(session, queries.getQueryData(queryKey), signal),
    structuralSharing: false,
    refetchInterval: isRunning ? pollMs.running : pollMs.resting,
  });
}
