import type { Models } from "../models/models.ts";
import type { Outbound } from "../net/fetch.ts";
import type { Store } from "../store/store.ts";
import type { InterceptorsConfig } from "./config.ts";
import { type Interceptors, noInterceptors } from "./interceptors.ts";

export interface InterceptorParts {
  readonly store: Store;
  readonly models: Models;
  readonly outbound: Outbound;
  readonly config: InterceptorsConfig;
  /** What paths in the configuration are relative to. */
  readonly configFolder: string;
  readonly env: NodeJS.ProcessEnv;
  /** A lasting key of this installation's, for one use. */
  readonly deriveKey: (use: string) => Buffer;
  readonly report: (error: unknown) => void;
}

export async function startInterceptors(_parts: InterceptorParts): Promise<Interceptors> {
  return noInterceptors;
}
