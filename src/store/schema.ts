import type { Generated, Kysely } from "kysely";
import type { Activity } from "../protocol/activity.ts";
import type { Fact, Source } from "../protocol/entries.ts";
import type { MemoryOperation } from "../protocol/memory.ts";
import type { SessionStatus } from "../protocol/session.ts";
import type { LayerName } from "../protocol/tree.ts";
import type { AdmissionTables, SegmentRow } from "./tables/admission.ts";
import type { AuditCursor, AuditTables } from "./tables/audit.ts";
import type { DeploymentTables } from "./tables/deployments.ts";
import type { HandoffTables } from "./tables/handoffs.ts";
import type { HandTables } from "./tables/hands.ts";
import type { IdentityTables } from "./tables/identity.ts";
import type { InvocationTables } from "./tables/invocations.ts";
import type { ListTables } from "./tables/lists.ts";
import type { NodeTables } from "./tables/nodes.ts";
import type { PolicyTables } from "./tables/policies.ts";
import type { QueueColumns } from "./tables/queue.ts";
import type { VaultTables } from "./tables/vaults.ts";
import type { WebhookTables } from "./tables/webhooks.ts";

/** Times are milliseconds since 1970. JSON is kept as text, which both databases return byte for byte. */
interface Owned {
  tenant: string;
  id: string;
}

interface OfSession {
  tenant: string;
  session_id: string;
}

interface CatalogRow extends Owned {
  created_at: number;
  archived_at: number | null;
  body: string;
}

export interface SessionRow extends Owned, AuditCursor, QueueColumns {
  thread: string;
  agent_id: string;
  agent_version: number;
  environment_id: string;
  deployment_id: string | null;
  key_id: string;
  end_user: string | null;
  expires_at: number | null;
  created_at: number;
  updated_at: number;
  archived_at: number | null;
  /** Caches of the log and the inbox together. */
  status: SessionStatus;
  activity: Activity;
  settings: string;
  /** A cache of the log alone. */
  progress: string;
  /** Counts claims. Only the latest may append. */
  epoch: number;
  /** The position of the last item ever put in the inbox. */
  inbox_seq: number;
}

export interface EntryRow extends OfSession {
  seq: number;
  id: string;
  format: number;
  at: number;
  thread: string;
  actor: string;
  source: Source;
  type: Fact["type"];
  /** The fact, or null where it is large enough to be a blob. */
  payload: string | null;
  blob: string | null;
  salt: string;
  digest: string;
  hash: string;
}

interface OfMemoryStore {
  tenant: string;
  store_id: string;
}

/** A memory that exists. Its content is in its version. */
export interface MemoryRow extends OfMemoryStore {
  id: string;
  path: string;
  version_id: string;
  revision: number;
  sha256: string;
  bytes: number;
  created_at: number;
  updated_at: number;
}

export interface MemoryVersionRow extends OfMemoryStore {
  id: string;
  /** Its place among the store's versions, from 1. */
  revision: number;
  memory_id: string;
  operation: MemoryOperation;
  created_at: number;
  created_by: string;
  redacted_at: number | null;
  redacted_by: string | null;
  path: string | null;
  sha256: string | null;
  bytes: number | null;
  content: string | null;
  marks: string | null;
}

export type PackedVector = Uint8Array | number[];

/** A part of a memory, as search knows it. All of it can be made again from the versions. */
interface MemoryChunkRow extends OfMemoryStore {
  /** Never used twice, so a vector that arrives late cannot land on another chunk. */
  n: Generated<number>;
  memory_id: string;
  version_id: string;
  digest: string;
  content: string;
  terms: string;
  /** What made `embedding`. Null while the chunk waits for one. */
  model: string | null;
  embedding: PackedVector | null;
  failures: Generated<number>;
}

export interface SandboxRow extends Owned {
  /** One of the sessions that use it. */
  owner: string;
  created_at: number;
  /** Set while no hand is meant to have it: whether any process was running when it was let go. */
  released: "quiet" | "busy" | null;
  spec: string;
  marks: string | null;
}

interface HoldRow {
  tenant: string;
  holder: string;
  name: string;
  position: number;
  layer: LayerName;
  segment: string;
  changes: number;
  expires_at: Generated<number | null>;
}

export interface Schema
  extends IdentityTables,
    VaultTables,
    AuditTables,
    PolicyTables,
    ListTables,
    WebhookTables,
    InvocationTables,
    HandoffTables,
    HandTables,
    AdmissionTables,
    NodeTables,
    DeploymentTables {
  agents: CatalogRow;
  agent_versions: Owned & { version: number; body: string };
  dreams: CatalogRow;
  skills: CatalogRow;
  /** `output_path` is where an agent wrote it, below its outputs. */
  files: Owned & {
    session_id: string | null;
    output_path: string | null;
    /** When its content is to be removed. Null once it has been. */
    expires_at: number | null;
    created_at: number;
    digest: string;
    body: string;
  };
  environments: CatalogRow;
  images: CatalogRow;
  /** `recipe` is the digest of all that decides what a build installs. */
  builds: Owned & { environment_id: string; version: number; recipe: string; body: string };
  sandboxes: SandboxRow;
  sandbox_users: OfSession & { sandbox_id: string };
  segments: SegmentRow;
  holds: HoldRow;
  sessions: SessionRow;
  entries: EntryRow;
  snapshots: OfSession & { version: number; body: string };
  inbox: OfSession & { seq: number; id: string; actor: string; at: number; bytes: number; payload: string };
  /** Sessions whose calls, and perhaps blobs, are still to be removed. */
  disposals: OfSession & { blobs: 0 | 1 };
  /** Folders of blobs that no row names yet, by their paths below the tenant's. */
  staged_folders: { tenant: string; folder: string; due_at: number };
  memory_stores: CatalogRow & { revision: Generated<number>; indexed_revision: Generated<number> };
  memory_chunks: MemoryChunkRow;
  memories: MemoryRow;
  memory_versions: MemoryVersionRow;
  /** Paths that held a memory and hold none now. They outlast redaction, so that a copy of the store learns of them. */
  vacated_paths: OfMemoryStore & { path: string; revision: number };
  /** `session_id` is set where the bucket is that session's alone. */
  call_slots: {
    tenant: string;
    bucket: string;
    attempt: string;
    session_id: string | null;
    at: number;
    expires_at: number | null;
  };
  idempotency_keys: Owned & {
    fingerprint: string;
    /** The session, or memory store, that the reply tells of. */
    session_id: string | null;
    reply: string | null;
    created_at: number;
  };
}

export type Db = Kysely<Schema>;
