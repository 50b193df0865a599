import { notifications } from "@mantine/notifications";
import {
  keepPreviousData,
  QueryCache,
  QueryClient,
  useInfiniteQuery,
  useMutation,
  useQuery,
} from "@tanstack/react-query";
import {
  type Arguments,
  DroverError,
  type ItemOf,
  type JsonPathOf,
  type ListPath,
  type ReplyOf,
  type RequestOf,
} from "drover/client";
import { limits } from "./limits.ts";
import { drover, forgetSignIn, isSignedIn } from "./sign-in.ts";

/** How pages read and change things. A page never shows more than its key could fetch itself. */

/** Lists are polled while they are in view: a browser allows a host six connections, and each stream holds one. */
export const liveMs = 2000;

export const isUnreachable = (error: unknown) => error instanceof DroverError && error.isUnreachable;

/** Asking again would get the same answer, and each forbidden request is a line in the audit trail. */
const isRefusal = (error: unknown) => error instanceof DroverError && [400, 403, 404].includes(error.status ?? 0);

export const queries = new QueryClient({
  queryCache: new QueryCache({
    onError(error) {
      if (error instanceof DroverError && error.status === 401 && isSignedIn()) forgetSignIn();
    },
  }),
  // The server may be on this very machine, so it does not matter whether the browser thinks itself online.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

export interface ReadOptions {
  /** Read again every few seconds. Any other read is repeated only until the server is back. */
  readonly live?: boolean;
  readonly enabled?: boolean;
  /** Go on showing the last answer while a changed request is under way. */
  readonly steady?: boolean;
}

export function settingsOf({ live, enabled, steady }: ReadOptions) {
  return {
    enabled,
    placeholderData: steady ? keepPreviousData : undefined,
    refetchInterval: ({ state: { error } }: { state: { error: Error | null } }) =>
      ((live && !isRefusal(error)) || isUnreachable(error)) && liveMs,
  };
}

function read<Path extends JsonPathOf<"GET">>(
  path: Path,
  request: object,
  { live }: ReadOptions,
): Promise<ReplyOf<"GET", Path>> {
  const timeoutMs = live ? limits.consoleLiveReadMs : limits.consoleReadMs;
  return drover.get(path, ...([{ ...request, timeoutMs }] as unknown as Arguments<"GET", Path>));
}

export function useGet<Path extends JsonPathOf<"GET">>(
  path: Path,
  request: RequestOf<"GET", Path>,
  options: ReadOptions = {},
) {
  return useQuery({
    queryKey: ["get", path, request],
    queryFn: ({ signal }) => read(path, { ...request, signal }, options),
    ...settingsOf(options),
  });
}

/** The pages of a listing that have been asked for, as one list. */
export function useList<Path extends ListPath>(path: Path, request: RequestOf<"GET", Path>, options: ReadOptions = {}) {
  return useInfiniteQuery({
    queryKey: ["list", path, request],
    initialPageParam: undefined as string | undefined,
    queryFn: ({ pageParam, signal }) =>
      read(
        path as JsonPathOf<"GET">,
        {
          ...request,
          query: { ...(request as { query?: object }).query, page: pageParam },
          signal,
        },
        options,
      ) as Promise<unknown> as Promise<{ data: ItemOf<Path>[]; next_page: string | null }>,
    getNextPageParam: (page) => page.next_page,
    select: ({ pages }) => pages.flatMap((page) => page.data),
    ...settingsOf(options),
  });
}

export interface ChangeOptions<Reply> {
  /** Said when it has worked. */
  readonly done?: string;
  readonly onDone?: (reply: Reply) => void;
  /** The caller shows the error, as a form does. Otherwise it is a notification. */
  readonly quiet?: boolean;
}

/** After a change, all that is on screen is read again. */
export function useChange<Reply, Given = void>(
  change: (given: Given) => Promise<Reply>,
  { done, onDone, quiet }: ChangeOptions<Reply> = {},
) {
  return useMutation({
    mutationFn: change,
    onSuccess(reply) {
      if (done) notifications.show({ message: done });
      onDone?.(reply);
      void queries.invalidateQueries();
    },
    onError(error) {
      if (!quiet) notifications.show({ color: "red", title: "That did not work", message: error.message });
    },
  });
}
