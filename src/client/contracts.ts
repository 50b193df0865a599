import type { Method, ParamNames } from "../api/route.ts";
import type { Contracts } from "../api/routes.ts";

/** What each route takes and gives, read off the server's own route table. */

export type { Method };

type ByName = { [Each in Contracts as `${Each["method"]} ${Each["path"]}`]: Each };
type Part<
  Verb extends Method,
  Path,
  Name extends keyof Contracts,
> = `${Verb} ${Path & string}` extends infer Route extends keyof ByName ? ByName[Route][Name] : never;

export type PathOf<Verb extends Method> = Extract<Contracts, { method: Verb }>["path"];
/** The routes that answer with JSON. */
export type JsonPathOf<Verb extends Method> = Exclude<
  Extract<Contracts, { method: Verb }>,
  { reply: { arrayBuffer: unknown } }
>["path"];
/** The routes that answer in pages. */
export type ListPath = Extract<Contracts, { method: "GET"; reply: { next_page: string | null } }>["path"];

export type QueryOf<Verb extends Method, Path> = Part<Verb, Path, "query">;
export type BodyOf<Verb extends Method, Path> = Part<Verb, Path, "body">;
export type ReplyOf<Verb extends Method, Path> = Part<Verb, Path, "reply">;
export type ItemOf<Path> = ReplyOf<"GET", Path> extends { data: readonly (infer Item)[] } ? Item : never;

/** A field that is refused where the route has no use for it, and optional where all of its own fields are. */
type Field<Name extends string, Value> = [Value] extends [undefined]
  ? { readonly [Key in Name]?: never }
  : object extends Value
    ? { readonly [Key in Name]?: Value }
    : { readonly [Key in Name]: Value };

export type RequestOf<Verb extends Method, Path> = Field<
  "params",
  [ParamNames<Path>] extends [never] ? undefined : Record<ParamNames<Path>, string>
> &
  Field<"query", QueryOf<Verb, Path>> &
  Field<"body", BodyOf<Verb, Path>> & {
    readonly headers?: Readonly<Record<string, string>>;
    readonly signal?: AbortSignal;
    /** After so long with no answer, the server counts as unreachable. A download only has to begin by then. */
    readonly timeoutMs?: number;
  };

/** The request can be left out where nothing in it is required. */
export type Arguments<Verb extends Method, Path> =
  object extends RequestOf<Verb, Path> ? [request?: RequestOf<Verb, Path>] : [request: RequestOf<Verb, Path>];
