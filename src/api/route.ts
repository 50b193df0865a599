import type { ServerResponse } from "node:http";
import type { z } from "zod";
import type { Harnesses } from "../brain/harness/harnesses.ts";
import type { Interceptors } from "../interceptors/interceptors.ts";
import type { MemorySearch } from "../memory/search.ts";
import type { Models } from "../models/models.ts";
import type { Guarded } from "../net/guarded.ts";
import type { Role } from "../protocol/cluster.ts";
import type { ApiError } from "../protocol/errors.ts";
import type { Report } from "../protocol/output.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TraceContext } from "../protocol/trace-context.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import type { Caller } from "../store/identity/keys.ts";
import type { Queue } from "../store/queue/queue.ts";
import type { Store, Transaction } from "../store/store.ts";
import type { Functions } from "../tools/functions/functions.ts";
import type { Gateway } from "../tools/gateway.ts";
import type { Vaults } from "../vault/vaults.ts";
import type { Admission } from "./admission/admission.ts";
import type { SignIns } from "./console/sign-ins.ts";
import type { Site } from "./console/site.ts";
import type { OpenRequests } from "./identity/open-requests.ts";

/** This server. */
export interface Node {
  readonly id: string;
  readonly roles: readonly Role[];
  readonly state: "starting" | "ready" | "draining";
  /** Past it, `drover serve` drains. */
  readonly memoryBytesMax: number | null;
  turns(): { running: number; slots: number };
}

/** What routes work with. */
export interface Services {
  readonly node: Node;
  readonly store: Store;
  readonly queue: Queue;
  readonly models: Models;
  readonly sandboxes: Sandboxes;
  readonly memory: MemorySearch;
  readonly vaults: Vaults;
  readonly guarded: Guarded;
  readonly blocks: Blocks;
  readonly interceptors: Interceptors;
  readonly gateway: Gateway;
  readonly functions: Functions;
  readonly harnesses: Harnesses;
  readonly admission: Admission;
  readonly signIns: SignIns;
  readonly site: Site;
  /** Whether a search engine is configured. */
  readonly canSearch: boolean;
  /** For what is too large for memory. The system's own temporary folder may be memory too. */
  readonly scratchFolder: string;
  /** Where other installations reach this one, if that is known. No request has a say in it. */
  readonly ownAddress: () => string | undefined;
  /** Aborted when the server stops, which ends the streams. */
  readonly stopping: AbortSignal;
}

export type ParamNames<Path> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | ParamNames<Tail>
    : Rest
  : never;

export interface Call<Path extends string, Query, Body> extends Services, Caller {
  readonly params: Readonly<Record<ParamNames<Path>, string>>;
  readonly query: Query;
  readonly body: Body;
  readonly now: number;
  /** The trace that the request is part of. */
  readonly trace?: TraceContext;
  /** The body has passed it. Text that a route finds inside a file has not. */
  readonly gate: TextGate;
  /** Tells the operator of a fault that a route does not throw. */
  readonly report: Report;
  readonly openRequests: OpenRequests;
  /** For the few routes whose request or reply is not JSON. */
  readonly raw: { readonly request: Request; readonly response: ServerResponse };
}

export type Method = "GET" | "POST" | "PUT" | "DELETE";

interface Shape<Query, Body> {
  readonly method: Method;
  readonly path: string;
  /** What it does, for `/openapi.json`. */
  readonly summary: string;
  /** Without a schema, any parameter or field is refused. */
  readonly query?: z.ZodType<Query>;
  readonly body?: z.ZodType<Body> | "raw";
  /** The body is a multipart form, and not JSON. */
  readonly form?: true;
  /** The media type of a reply that is a `Response`. */
  readonly produces?: string;
  /** A field of the reply that is never stored. An idempotent repeat has null there. */
  readonly shownOnce?: string;
  /** The reply does not wait for its line in the audit trail. */
  readonly hot?: true;
  /** For another protocol: its own form of a refusal. `message` is the error's, with no secret in it. */
  readonly refuse?: (error: ApiError, message: string, request: Request) => Response;
}

/** A change whose slow part, such as writing a blob, is done. Every session waits while a transaction is open. */
export interface Staged<Reply = object> {
  change(tx: Transaction): Promise<Reply>;
  /** Undoes that part, if the change is refused or repeats an earlier one. One who is in a transaction passes it. */
  discard(tx?: Transaction): Promise<void>;
}

/** A route answers with JSON, or with a `Response`. One that `change`s runs whole in one transaction. */
export type Route<Path extends string = string, Query = unknown, Body = unknown, Reply = object | null> = Shape<
  Query,
  Body
> &
  (
    | { handle(call: Call<Path, Query, Body>): Promise<Reply> }
    | { change(call: Call<Path, Query, Body>, tx: Transaction): Promise<Reply & object> }
    | { stage(call: Call<Path, Query, Body>): Promise<Staged<Reply & object>> }
  );

/** A route as a client sees it. The typed client, and the replies in `/openapi.json`, are made from these. */
export interface Contract<Verb = Method, Path = string, Query = unknown, Body = unknown, Reply = unknown> {
  readonly method: Verb;
  readonly path: Path;
  readonly query: Query;
  readonly body: Body;
  readonly reply: Reply;
}

/** `contract` exists only as a type. */
export type RouteWith<Terms> = Route & { readonly contract?: Terms };

/** A query is sent as text, but a client gives flags and lists as what they are. */
type AsGiven<Input, Output> = {
  [Key in keyof Input]: NonNullable<Output[Key & keyof Output]> extends boolean | readonly unknown[]
    ? Output[Key & keyof Output]
    : Input[Key];
};

export function route<
  const Verb extends Method,
  const Path extends string,
  const Reply extends object | null,
  Query,
  Body,
  QueryInput = undefined,
  BodyInput = undefined,
  const Raw extends "raw" = never,
  const Form extends true = never,
>(
  definition: Route<Path, Query, Body, Reply> & {
    readonly method: Verb;
    readonly path: Path;
    readonly query?: z.ZodType<Query, QueryInput>;
    readonly body?: z.ZodType<Body, BodyInput> | Raw;
    readonly form?: Form;
  },
): RouteWith<
  Contract<
    Verb,
    Path,
    AsGiven<QueryInput, Query>,
    // A schema is inferred as `Raw` too, so it is asked about first.
    [BodyInput] extends [undefined]
      ? [Raw] extends [never]
        ? undefined
        : Blob | ReadableStream<Uint8Array>
      : [Form] extends [never]
        ? BodyInput
        : FormData,
    Reply
  >
> {
  return definition as Route;
}
