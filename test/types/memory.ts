// Nothing here runs. The type checker fails if a memory reply stops fitting the types of either SDK generation.
import type Current from "@anthropic-ai/sdk";
import type Older from "anthropic-sdk-0";
import type { Memory, MemoryPrefix, MemoryStore, MemoryVersion } from "../../src/protocol/memory.ts";

type Fits<Ours extends Theirs, Theirs> = Ours;

export type Checked = [
  Fits<MemoryStore, Current.Beta.BetaManagedAgentsMemoryStore>,
  Fits<MemoryStore, Older.Beta.BetaManagedAgentsMemoryStore>,
  Fits<Memory | MemoryPrefix, Current.Beta.MemoryStores.BetaManagedAgentsMemoryListItem>,
  Fits<Memory | MemoryPrefix, Older.Beta.MemoryStores.BetaManagedAgentsMemoryListItem>,
  Fits<MemoryVersion, Current.Beta.MemoryStores.BetaManagedAgentsMemoryVersion>,
  Fits<MemoryVersion, Older.Beta.MemoryStores.BetaManagedAgentsMemoryVersion>,
];
