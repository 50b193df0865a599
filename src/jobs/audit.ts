import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { Blocks } from "../store/blocks.ts";
import type { Store } from "../store/store.ts";
import type { AuditConfig } from "./audit-config.ts";

export interface AuditParts {
  readonly store: Store;
  readonly sandboxes: Sandboxes;
  readonly blocks: Blocks;
  readonly config: AuditConfig;
  readonly report: (error: unknown) => void;
}

export function startAudit(_parts: AuditParts): AsyncDisposable {
  return new AsyncDisposableStack();
}
