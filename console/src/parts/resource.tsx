import type { ReactNode } from "react";
import { useParams } from "react-router";
import { isUnreachable } from "../api/queries.ts";
import { Page } from "./page.tsx";
import { Loaded, type Query } from "./states.tsx";

/** A part of the page's path, which its route always has. */
export function useParam(name: string): string {
  return useParams()[name] ?? "";
}

interface ResourceProps<Data> {
  readonly query: Query<Data>;
  readonly parent: { readonly to: string; readonly label: string };
  /** Stands in for its name while that is not known. */
  readonly kind: string;
  /** The page stays even if the resource goes, as it holds what the user has typed. */
  readonly keep?: boolean;
  readonly children: (data: Data) => ReactNode;
}

/** Gives a page that is about one resource a frame while that is loading, or if it cannot be read. */
export function Resource<Data>({ query, parent, kind, keep, children }: ResourceProps<Data>) {
  if (query.data !== undefined && (keep || !query.error || isUnreachable(query.error))) return children(query.data);
  return (
    <Page title={kind} parent={parent}>
      <Loaded query={query}>{() => null}</Loaded>
    </Page>
  );
}
